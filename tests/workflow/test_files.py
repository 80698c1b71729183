"""The rules for writing files, without any training."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jaxrec import UserError
from jaxrec.core.files import staged, user_path
from jaxrec.core.locks import holding
from jaxrec.core.outputs import FileOutput, FolderOutput


def write(path, text="new", kind="report", force=False):
    with FileOutput(path, kind, force).writing() as draft:
        draft.write_text(text)


def make(path, text="new", force=False):
    with FolderOutput(path, "model", ("model.json", "parts/*.npz"), force).writing() as draft:
        (draft / "parts").mkdir(parents=True)
        for name in ("model.json", f"parts/{text}.npz"):
            (draft / name).write_text(text)


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_only_an_unchanged_file_of_the_same_kind_is_replaced_without_force(tmp_path):
    path = tmp_path / "table.csv"
    path.touch()  # as mktemp leaves it: there is nothing to lose
    write(path, "one")
    write(path, "two")
    with pytest.raises(UserError, match="--force"):
        write(path, kind="simulated log")
    with pytest.raises(UserError, match="--force"):
        write(shutil.copy(path, tmp_path / "kept.csv"))
    path.write_text("TWO")
    with pytest.raises(UserError, match="--force"):
        write(path)
    assert path.read_text() == "TWO"
    write(path, "three", force=True)
    write(path, "four")
    assert path.read_text() == "four" and listing(tmp_path) == ["kept.csv", "table.csv"]


def test_a_file_that_appears_during_the_work_is_spared(tmp_path):
    path = tmp_path / "table.csv"
    with pytest.raises(UserError, match="already exists"), FileOutput(path, "report").writing() as draft:
        draft.write_text("new")
        path.write_text("mine")
    assert path.read_text() == "mine" and list(tmp_path.iterdir()) == [path]


def test_a_file_is_written_though_the_cache_cannot_be(tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    monkeypatch.setenv("JAXREC_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == "new"


def test_force_replaces_a_folder_only_if_all_of_it_is_jaxrecs(tmp_path):
    path = tmp_path / "model"
    make(path, "one")
    with pytest.raises(UserError, match="--force"):
        make(path)
    make(path, "two", force=True)
    (path / "parts/notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"holds parts/notes\.txt"):
        make(path, force=True)
    with pytest.raises(UserError, match="never replaced"):
        make(path / "parts", force=True)
    with pytest.raises(UserError, match="not a file"):
        write(path, force=True)
    assert listing(tmp_path) == ["model/model.json", "model/parts/notes.txt", "model/parts/two.npz"]


def test_the_old_folder_returns_if_the_new_one_cannot_take_its_place(tmp_path, monkeypatch):
    def interrupted(source, target, rename=Path.rename):
        if (source / "parts/two.npz").exists():
            raise KeyboardInterrupt
        return rename(source, target)

    make(tmp_path / "model", "one")
    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        make(tmp_path / "model", "two", force=True)
    assert listing(tmp_path) == ["model/model.json", "model/parts/one.npz"]


def test_content_is_flushed_before_it_is_named_and_the_name_after(tmp_path, monkeypatch):
    path, flushed = tmp_path / "new/model", []
    monkeypatch.setattr(os, "fsync", lambda file: flushed.append((os.fstat(file).st_ino, path.exists())))
    make(path)
    before = {(part.stat().st_ino, False) for part in [path, *path.rglob("*")]}
    assert set(flushed) == before | {(part.stat().st_ino, True) for part in (path.parent, tmp_path)}


def test_a_write_under_way_does_not_land_in_the_folder_that_took_its_place(tmp_path):
    run = tmp_path / "run"
    run.mkdir()
    with holding(run), pytest.raises(UserError, match="moved or deleted"), staged(run / "state") as draft:
        shutil.rmtree(run)
        draft.mkdir(parents=True)  # as Orbax would
        (run / ".lock").touch()
    assert [path.name for path in run.iterdir()] == [".lock"]


def test_only_a_leading_tilde_is_a_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert user_path("~/a") == Path.home() / "a"
    assert user_path("a/~/b") == Path("a/~/b")
    assert user_path(user_path("./~/a")) == tmp_path / "~/a"
    assert user_path("~old log.csv") == tmp_path / "~old log.csv"


@pytest.mark.parametrize("moment", ["signal.raise_signal(signal.SIGTERM)", "import native"])
def test_sigterm_removes_scratch_files_and_still_ends_the_process(tmp_path, tmp_path_factory, moment):
    library = tmp_path_factory.mktemp("library")
    (library / "native.py").write_text(  # it aborts on an exception while it loads, as DuckDB does
        "import os, signal\ntry: signal.raise_signal(signal.SIGTERM)\nexcept BaseException: os.abort()"
    )
    program = f"""
import pathlib, signal, tempfile, time
from jaxrec.core.files import staged
from jaxrec.runtime.verbs import verb
with verb(), tempfile.TemporaryDirectory(dir="."), staged(pathlib.Path("logs/log.csv")) as draft:
    draft.write_text("half")
    {moment}
    while True:
        time.sleep(0.01)
"""
    root = {"PYTHONPATH": f"{Path(__file__).parents[2]}:{library}"}
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=os.environ | root, timeout=120)
    assert done.returncode == -signal.SIGTERM and list(tmp_path.iterdir()) == []
