import gzip
import re
import shutil
import tarfile
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxrec.core.errors import UserError
from jaxrec.data import DataSettings, load_dataset
from jaxrec.data.archives import unpacked


def csv(log, **options):
    return log.to_csv(index=False, **options)


def dated(log, pattern):
    return log.assign(timestamp=pd.to_datetime(log.timestamp, unit="s").dt.strftime(pattern))


def amazon(log):
    return log.assign(user_id="A0B1C2D3E4" + log.user_id, item_id=log.item_id.str[1:].str.zfill(10))


SPELLINGS = {
    "semicolons": lambda log: csv(log, sep=";", decimal=","),
    "quoted decimal commas": lambda log: csv(log, decimal=","),
    "tabs": lambda log: csv(log, sep="\t"),
    "spaces": lambda log: csv(log, sep=" "),
    "byte-order mark": lambda log: "\ufeff" + csv(log, lineterminator="\r\n"),
    "mixed line ends": lambda log: csv(log).replace("\n", "\r\n", 9),
    "header in words": lambda log: csv(log, header=["User ID", "ITEM ID ", "Rating", "Time Stamp"]),
    "no header": lambda log: csv(log, header=False),
    "index": lambda log: log.to_csv(),
    "title": lambda log: "Ratings, by user; May\n\n" + csv(log),
    "padded title": lambda log: "Ratings;;;\n;;;\n" + csv(log, sep=";") + ";;;\n",
    "empty rows": lambda log: csv(log).replace("\n", "\n\n  \n,,,\n", 3),
    "line breaks in cells": lambda log: csv(log.assign(review="Good,\nI think")),
    "trailing separator": lambda log: csv(log).replace("\n", ",\n"),
    "space after separator": lambda log: csv(log).replace(",", ", "),
    "milliseconds": lambda log: csv(log.assign(timestamp=log.timestamp * 1000)),
    "mixed units": lambda log: csv(log.assign(timestamp=log.timestamp * 1000 ** (log.index % 2))),
    "iso": lambda log: csv(dated(log, "%Y-%m-%dT%H:%M:%SZ")),
    "day.month.year": lambda log: csv(dated(log, "%d.%m.%Y %H:%M")),
    "month/day/year": lambda log: csv(dated(log, "%m/%d/%y %I:%M %p")),
    "month names": lambda log: csv(dated(log, "%d %b %Y")),
    "date and time apart": lambda log: csv(
        dated(log, "%F").rename(columns={"timestamp": "date"}).assign(time="9:30")
    ),
    "recbole": lambda log: csv(
        log, sep="\t", header=["user_id:token", "item_id:token", "rating:float", "ts:float"]
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_files_as_people_save_them(spelling, log, assert_is_the_log, tmp_path):
    (tmp_path / "log.csv").write_bytes(SPELLINGS[spelling](log).encode())
    assert_is_the_log(load_dataset(tmp_path / "log.csv"))


@pytest.mark.parametrize(
    "name", ["a.CSV", "a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.csv.zip", "a.jsonl", "a.json.gz", "a.parquet"]
)
def test_formats(name, log, assert_is_the_log, tmp_path):
    if "json" in name:
        log.to_json(tmp_path / name, orient="records", lines=True)
    else:
        (log.to_parquet if "parquet" in name else log.to_csv)(tmp_path / name)
    assert_is_the_log(load_dataset(tmp_path / name))


def test_zstandard(log, assert_is_the_log, tmp_path):
    (tmp_path / "log.csv.zst").write_bytes(zstd.compress(csv(log).encode()))
    assert_is_the_log(load_dataset(tmp_path / "log.csv.zst"))


@pytest.mark.parametrize(
    ("encoding", "word"), [("utf-16", "é"), ("latin-1", "é"), ("cp1252", "€’"), ("Shift_JIS", "本")]
)
def test_other_encodings_are_a_setting(encoding, word, log, tmp_path):
    log.assign(item_id=word + log.item_id).to_csv(tmp_path / "log.csv", encoding=encoding)
    with pytest.raises(UserError, match=r"data\.encoding"):
        load_dataset(tmp_path / "log.csv")
    data = load_dataset(tmp_path / "log.csv", DataSettings.build({"encoding": encoding}, "data"))
    assert (data.interactions, data.item_ids[0]) == (240, f"{word}i0")


@pytest.mark.parametrize("encoding", ["no-such", "base64", ""])
def test_an_encoding_must_exist(encoding):
    with pytest.raises(UserError, match="must name a text encoding"):
        DataSettings.build({"encoding": encoding}, "data")


@pytest.mark.parametrize("lines", [True, False])
def test_json_with_a_byte_order_mark(lines, log, assert_is_the_log, tmp_path):
    (tmp_path / "log.json").write_text(log.to_json(orient="records", lines=lines), "utf-8-sig")
    assert_is_the_log(load_dataset(tmp_path / "log.json"))


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "values"])
def test_json_that_is_not_records(orient, log, assert_is_the_log, tmp_path):
    log.to_json(tmp_path / "log.json", orient=orient)
    with pytest.raises(UserError, match=re.escape('to_json(orient="records")')):
        load_dataset(tmp_path / "log.json")
    log.to_json(tmp_path / "log.json", orient="records")
    assert_is_the_log(load_dataset(tmp_path / "log.json"))


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "frame"])
def test_nested_fields(suffix, log, assert_is_the_log, tmp_path):
    source = nested = log.assign(item_id=[{"page": {"sku": item}} for item in log.item_id])
    if suffix == "parquet":
        nested.to_parquet(source := tmp_path / "log.parquet")
    elif suffix == "jsonl":
        nested.to_json(source := tmp_path / "log.jsonl", orient="records", lines=True)
    with pytest.raises(UserError, match=r"nested.*--columns item=item_id\.page\.sku"):
        load_dataset(source)
    assert_is_the_log(load_dataset(source, columns={"item": "item_id.page.sku"}))


@pytest.mark.parametrize("pattern", ["1 2 3", "1|2|3", "[1, 2]", "a1,a2,a3"])
def test_lists_are_not_ids(pattern, log):
    with pytest.raises(UserError, match="holds lists"):
        load_dataset(log.assign(item_id=pattern))


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.jsonl", "log.parquet", "log.csv.zip"])
@pytest.mark.parametrize("folder", ["~", "~nobody-at-all", "w=[8,8] a*?{b}\\c"])
def test_any_path_is_literal(folder, name, log, assert_is_the_log, tmp_path, monkeypatch):
    path = tmp_path / folder / f"[a]*\\{name}"
    path.parent.mkdir()
    if "json" in name:
        log.to_json(path, orient="records", lines=True)
    else:
        (log.to_parquet if "parquet" in name else log.to_csv)(tmp_path / name)
        (tmp_path / name).rename(path)
    monkeypatch.chdir(tmp_path)
    assert_is_the_log(load_dataset(f"./{path.relative_to(tmp_path)}"))


def test_a_tilde_is_otherwise_the_home_folder(log, assert_is_the_log, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    log.to_csv(tmp_path / "log.csv")
    assert_is_the_log(load_dataset("~/log.csv"))
    with pytest.raises(UserError, match=r"no file or folder .*~/log"):
        load_dataset("./~/log.csv")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_paths_and_column_names_stay_text(suffix, log, assert_is_the_log, tmp_path):
    name = """who'); "DROP" $path.[0] --"""
    path = tmp_path / f"it's [1]*.{suffix}"
    frame = log.rename(columns={"user_id": name})
    path.write_text(csv(frame) if suffix == "csv" else frame.to_json(orient="records", lines=True))
    (tmp_path / f"it's 1.{suffix}").write_text("another file")
    assert_is_the_log(load_dataset(path, columns={"user": name}))


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_ids_come_back_unchanged(suffix, log, tmp_path):
    ids = [
        "007",
        "7",
        "7.0",
        "NA",
        "null",
        str(2**64 - 1),
        str(2**64 - 2),
        "用户",
        'a,"b"',
        "1e5",
        "2020-01-01",
        "#1",
    ]
    log["user_id"] = [ids[int(user)] for user in log.user_id]
    path = tmp_path / f"log.{suffix}"
    path.write_text(csv(log) if suffix == "csv" else log.to_json(orient="records", lines=True), "utf-8")
    assert sorted(load_dataset(path).user_ids) == sorted(load_dataset(log).user_ids) == sorted(ids)


def test_float_ids_in_a_dataframe(log):
    log["user_id"] = log.user_id.astype(float)
    assert list(load_dataset(log).user_ids[:2]) == ["0", "1"]
    with pytest.raises(UserError, match="lost digits"):
        load_dataset(log.assign(user_id=log.user_id + 2.0**60))


@pytest.mark.parametrize("order", [["user_id", "item_id"], ["item_id", "user_id"]])
def test_amazon_editions_are_told_apart(order, log, tmp_path):
    amazon(log)[[*order, "rating", "timestamp"]].to_csv(tmp_path / "Books.csv", header=False, index=False)
    data = load_dataset(tmp_path / "Books.csv")
    assert (data.user_ids[0], data.item_ids[0]) == ("A0B1C2D3E4000", "0000000000")


MISTAKES = {
    "is empty": lambda log: "",
    "has no rows": lambda log: csv(log[:0]),
    "is not a table": lambda log: "one\ntwo\n",
    "data row 240: the row does not have 4 cells. The file looks truncated": lambda log: csv(log)[:-14],
    "data row 241: the row does not have 4 cells": lambda log: csv(log) + "000,i0,3,5,1600000000\n",
    "quote is never closed": lambda log: csv(log.assign(note="x")).replace(",x", ',"x,y', 1),
    "'good' in column 'rating' is not a number": lambda log: csv(log) + "000,i0,good,1\n",
    "'1,234' in column 'rating'": lambda log: csv(log) + '000,i0,"1,234",1\n',
    "data.date_order": lambda log: csv(dated(log, "01/%m/%Y")),
    "is not a date": lambda log: csv(dated(log, "%H:%M")),
    "time that a spreadsheet has rounded": lambda log: csv(log.assign(timestamp="1.60001E+12")),
    "id that a spreadsheet has rounded": lambda log: csv(log.assign(user_id="1.23457E+17")),
    "--columns user=NAME": lambda log: csv(log.rename(columns={"user_id": "who"})),
    "could be 'item_id' or 'movie_id'": lambda log: csv(log.assign(movie_id="m")),
    "may be the label": lambda log: csv(log.assign(bought=log.index % 2).drop(columns="rating")),
    "no known layout": lambda log: csv(log.assign(more=log.timestamp), header=False),
    "data.rating_threshold": lambda log: csv(log.assign(rating=2)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_name_their_cause(message, log, tmp_path):
    (tmp_path / "log.csv").write_text(MISTAKES[message](log))
    with pytest.raises(UserError, match=re.escape(message)):
        load_dataset(tmp_path / "log.csv")


def test_wrong_names_get_the_nearest(log):
    with pytest.raises(UserError, match="Did you mean 'ml-1m'"):
        load_dataset("ml1m")
    with pytest.raises(UserError, match="Did you mean 'rating'"):
        load_dataset(log, columns={"label": "ratng"})
    with pytest.raises(UserError, match="Did you mean 'user'"):
        load_dataset(log, columns={"usr": "user_id"})


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_movielens_layout(packing, log, tmp_path):
    folder = tmp_path / "ml"
    folder.mkdir()
    (folder / "ratings.dat").write_text(csv(log, header=False).replace(",", "::"))
    films = (f'i{item}::"Café", Part: {item} ({1980 + item})::Drama|{"AB"[item % 2]}\n' for item in range(20))
    (folder / "movies.dat").write_text("".join(films), "latin-1")
    data = load_dataset(shutil.make_archive(str(folder), packing, tmp_path, "ml") if packing else folder)
    assert (data.name, data.titles[0], data.item_features.shape) == ("ml", '"Café", Part: 0 (1980)', (20, 3))


def test_a_log_in_parts_is_joined_and_two_logs_are_not(log, assert_is_the_log, tmp_path):
    log[:100].to_csv(tmp_path / "a.csv")
    log[100:].to_csv(tmp_path / "b.csv")
    with pytest.raises(UserError, match=r"2 possible logs.*begin each name with part-"):
        load_dataset(tmp_path)
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).rename(tmp_path / f"part-{name}")
    assert_is_the_log(load_dataset(tmp_path))


def test_numbered_files_are_joined_in_the_order_of_their_numbers(log, tmp_path):
    log = log.drop(columns="timestamp")
    log[:100].to_csv(tmp_path / "day2.csv", index=False)
    log[100:].to_csv(tmp_path / "day10.csv", index=False)
    np.testing.assert_equal(load_dataset(tmp_path).slate, load_dataset(log).slate)


@pytest.mark.parametrize("partitions", [["rating"], ["user_id", "rating"]])
def test_folder_names_are_columns(partitions, log, assert_is_the_log, tmp_path):
    log.to_parquet(tmp_path / "log", partition_cols=partitions)
    assert_is_the_log(load_dataset(tmp_path / "log"))


def test_kuairand_is_unpacked_without_what_is_not_read(log, tmp_path):
    folder = tmp_path / "KuaiRand-1K/data"
    folder.mkdir(parents=True)
    read = ["log_standard_4_08_to_4_21_1k.csv", "video_features_basic_1k.csv"]
    for name in [*read, "log_random_4_22_to_5_08_1k.csv", "video_features_statistic_1k.csv"]:
        log.to_csv(folder / name)
    with unpacked(Path(shutil.make_archive(str(tmp_path / "k"), "gztar", tmp_path, "KuaiRand-1K"))) as found:
        assert sorted(file.name for file in found.rglob("*.csv")) == read


@pytest.mark.parametrize("suffix", ["csv.zst", "jsonl.zst", "csv.gz", "jsonl.gz"])
def test_a_compressed_file_is_whole_or_refused(suffix, log, tmp_path):
    log = pd.concat([log.assign(timestamp=log.timestamp + second) for second in range(40)])  # several blocks
    text = csv(log) if "csv" in suffix else log.to_json(orient="records", lines=True)
    whole = (gzip if "gz" in suffix else zstd).compress(text.encode())
    damaged = [whole[: len(whole) * eighths // 8] for eighths in range(1, 8)]
    if "gz" in suffix:
        damaged.append(whole[:-8] + bytes(4) + whole[-4:])  # the checksum
    for content in damaged:
        (tmp_path / f"log.{suffix}").write_bytes(content)
        with pytest.raises(UserError, match="truncated or damaged"):
            load_dataset(tmp_path / f"log.{suffix}")


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.xz", "zip", "tar.gz", "parquet", "jsonl", "jsonl.gz"])
def test_truncated_files(suffix, log, tmp_path):
    path = tmp_path / f"log.{suffix}"
    if "jsonl" in suffix:
        lines = log.to_json(orient="records", lines=True).encode()
        path.write_bytes(gzip.compress(lines) if "gz" in suffix else lines)
    else:
        (log.to_parquet if suffix == "parquet" else log.to_csv)(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match="truncated"):
        load_dataset(path)


def test_archives_cannot_write_outside_their_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name in ("../escaped.csv", str(tmp_path / "escaped.csv")):
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            archive.writestr(name, "x")
        with pytest.raises(UserError, match="outside its folder"):
            load_dataset(tmp_path / "a.zip")
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo("link/escaped.csv"))
    with pytest.raises(UserError, match="is empty"):
        load_dataset(tmp_path / "a.tar")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tar", "a.zip"]


def test_a_table_may_have_thousands_of_columns(log, tmp_path):
    vectors = pd.DataFrame(np.random.default_rng(0).random((20, 3000))).add_prefix("x")
    vectors.set_index(pd.Index(log.item_id.unique(), name="item_id")).to_csv(tmp_path / "items.csv")
    assert load_dataset(log, items=tmp_path / "items.csv").item_features.shape == (20, 64)
