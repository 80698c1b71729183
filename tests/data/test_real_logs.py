import re

import pytest

from jaxrec.core.errors import UserError
from jaxrec.data import DataSettings, load_dataset


@pytest.mark.parametrize(
    ("file", "read", "kept"),
    [
        ("ml-1m.zip", 1_000_209, (998_539, 6040, 3260)),
        ("ml-100k.zip", 100_000, (97_953, 943, 1152)),
        ("recbole-ml-100k.zip", 100_000, (97_953, 943, 1152)),
        ("ml-latest-small.zip", 100_836, (81_109, 609, 2269)),
        ("KuaiRand-Pure.tar.gz", 229_329, (128_398, 7370, 2538)),
        ("amazon-2014/grocery_reindexed.tsv.gz", 121_892, (31_296, 1450, 495)),
    ],
)
def test_counts(file, read, kept, real_data):
    data = load_dataset(real_data / file)
    assert (data.interactions, len(data.user_ids), len(data.item_ids)) == kept
    assert data.interactions + sum(data.dropped.values()) == read


def test_small_amazon_samples_load_with_the_settings_that_their_message_gives(real_data):
    for path in set(real_data.glob("amazon-*/*")) - set(real_data.glob("*/grocery*")):
        with pytest.raises(UserError, match="Nothing is left") as error:
            load_dataset(path)
        advice = {key: int(value) for key, value in re.findall(r"data\.(\w+)=(\d+)", str(error.value))}
        data = load_dataset(path, DataSettings(**advice))
        assert {len(item) for item in data.item_ids} == {10} and data.held_out.any()
