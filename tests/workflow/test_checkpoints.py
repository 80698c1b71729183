"""Checkpoints of a made-up state, without any training."""

import errno
import os
import shutil
import tempfile

import numpy as np
import pytest
from orbax.checkpoint import v1 as orbax

from jaxrec import UserError
from jaxrec.store import checkpoints

STATE = {"weights": np.arange(6000, dtype=np.float32).reshape(2, -1), "step": np.array([3, 4])}


def assert_loads(folder, iteration=10):
    loaded = checkpoints.load(folder, iteration, {name: x[0] for name, x in STATE.items()}, 2)
    np.testing.assert_equal(loaded, STATE)


@pytest.fixture
def folder(tmp_path):
    checkpoints.save(tmp_path / "state", 10, STATE, keep=2)
    return tmp_path / "state"


@pytest.mark.parametrize("name", ["w=[8,8] a*", "back\\slash", "**?{a,b}", "gs:", "a.__lock"])
def test_any_path_holds_a_checkpoint(tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / name))
    checkpoints.save(tmp_path / name / "state", 10, STATE, keep=1)
    assert_loads(tmp_path / name / "state")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_checkpoint_that_orbax_saved_without_its_index_loads(folder, tmp_path):
    """The first release gave Orbax paths with brackets."""
    path = tmp_path / "w=[8,8]/000000010"
    orbax.save(path, STATE, custom_metadata=orbax.metadata(folder / path.name).custom_metadata)
    assert_loads(path.parent)


def test_only_checkpoints_are_pruned(folder):
    mine = ["000000005.kept", "2024", "7", "notes.txt", "old-5"]
    for name in mine:
        (folder / name).write_text("mine")
    (folder / "000000015.orbax-checkpoint-tmp").mkdir()
    checkpoints.save(folder, 20, STATE, keep=1)
    assert checkpoints.saved(folder) == [20]
    checkpoints.prune(folder, keep=0)
    assert sorted(path.name for path in folder.iterdir()) == mine


def test_a_checkpoint_is_on_the_disk_before_the_one_before_goes(folder, monkeypatch):
    flushed = []
    monkeypatch.setattr(
        os, "fsync", lambda file: flushed.append((os.fstat(file).st_ino, checkpoints.saved(folder)))
    )
    checkpoints.save(folder, 20, STATE, keep=1)
    assert all((path.stat().st_ino, [10]) in flushed for path in folder.rglob("*"))
    assert (folder.stat().st_ino, [10, 20]) in flushed


@pytest.mark.parametrize(
    "error",
    [
        PermissionError(errno.EACCES, "Permission denied"),
        OSError(errno.EMFILE, "Too many open files"),
        ValueError("PERMISSION_DENIED: Error opening a file [details]"),
        TypeError("a fault in a library"),
    ],
    ids=repr,
)
def test_an_error_that_is_not_damage_advises_keeping_the_checkpoint(folder, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(orbax, "load", fail)
    with pytest.raises(UserError, match=r"Cannot read.*keep it") as refused:
        assert_loads(folder)
    assert "damaged" not in str(refused.value) and "delete" not in str(refused.value)


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, path.stat().st_size // 2)])
# After one read has failed, Orbax closes its event loop while others are still under way.
@pytest.mark.filterwarnings("ignore:(?s).*Event loop is closed:pytest.PytestUnraisableExceptionWarning")
def test_harm_to_any_file_is_called_damage_or_does_not_matter(folder, tmp_path, harm):
    refusals = []
    for number, file in enumerate(path for path in folder.rglob("*") if path.is_file()):
        copy = shutil.copytree(folder, tmp_path / str(number))
        harm(copy / file.relative_to(folder))
        try:
            assert_loads(copy)
        except UserError as error:
            refusals.append(f"{file.name}: {error}")
    assert refusals and [text for text in refusals if "is damaged" not in text] == []
