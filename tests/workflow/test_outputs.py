"""Where the verbs write: odd paths, files that are already there, and folders that move."""

import json
import shlex
import shutil
import signal
from pathlib import Path

import pytest

import jaxrec
from jaxrec import UserError
from jaxrec.core.errors import Stopped

ODD = r"w=[8,8] a*?{b}\c~"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("verb", "work"), [("report", "reports.write_report"), ("simulate", "worlds.simulated_log")]
)
def test_a_users_file_needs_force_and_ones_own_does_not(cli, trained, tmp_path, monkeypatch, verb, work):
    path = tmp_path / "mylog.csv"
    path.write_text("mine")
    words = verb, trained.path if verb == "report" else "--users=5", "--out", path
    with monkeypatch.context() as patch:
        patch.setattr(f"jaxrec.api.{work}", None)  # the refusal comes before it
        refused = cli(*words)
    assert refused.returncode == 2 and "--force" in refused.stderr and path.read_text() == "mine"
    assert cli(*words, "--force").returncode == cli(*words).returncode == 0
    assert path.read_text() != "mine" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("verb", ["fit", "train", "export"])
def test_force_replaces_ones_own_folder_but_not_with_other_files(
    cli, command, demo, trained, tmp_path, monkeypatch, verb
):
    monkeypatch.setattr("jaxrec.api.worlds.fit_log", lambda *_, **__: demo)
    path = tmp_path / "out"
    words = {
        "fit": ["fit", "demo"],
        "train": [*command[3:], "--iterations=1", "--set=run.tensorboard=true"],
        "export": ["export", trained.path],
    }[verb] + ["--out", path]
    assert cli(*words).returncode == 0
    assert "--force" in cli(*words).stderr
    (path / "log.txt").write_text("mine")
    before = contents(tmp_path)
    assert "holds log.txt" in cli(*words, "--force").stderr and contents(tmp_path) == before
    (path / "log.txt").unlink()
    old = path.stat().st_ino
    assert cli(*words, "--force").returncode == 0
    assert path.stat().st_ino != old and list(tmp_path.iterdir()) == [path]


def test_every_verb_takes_odd_paths_under_a_tilde(cli, command, demo, train, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxrec.api.worlds.fit_log", lambda *_, **__: demo)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    odd, real = f"~/{ODD}", tmp_path / ODD
    jaxrec.fit("demo", f"{odd}/sim")
    (real / "run.toml").write_text("[run]\ntensorboard = true")
    (real / "plugin.py").touch()
    with pytest.raises(Stopped) as stopped:
        train(
            env=f"{odd}/sim",
            out=f"{odd}/run",
            config=f"{odd}/run.toml",
            callback=lambda progress: progress.iteration == 60 and signal.raise_signal(signal.SIGINT),
        )
    for words in (
        shlex.split(str(stopped.value).split("Continue with: jaxrec ")[1]),
        ["evaluate", f"{odd}/run", "--env", f"{odd}/sim", "--plugin", f"{odd}/plugin.py"],
        ["recommend", f"{odd}/run"],
        ["export", f"{odd}/run", "--out", f"{odd}/policy"],
        ["report", f"{odd}/run", "--out", f"{odd}/{ODD}.md"],
        ["simulate", "--users=5", f"--env={odd}/sim", f"--policy={odd}/run", f"--out={odd}/{ODD}.parquet"],
    ):
        done = cli(*words)
        assert done.returncode == 0, done.stderr
    assert jaxrec.load(f"{odd}/run").metrics.equals(trained.metrics)
    assert list(real.glob("run/tensorboard/*/events*")) and list(tmp_path.iterdir()) == [real]
    assert len({path.name for path in real.iterdir()} - {"__pycache__"}) == 7


@pytest.mark.parametrize("fate", ["renamed", "deleted"])
def test_a_live_run_never_writes_over_the_run_that_took_its_place(train, trained, tmp_path, fate):
    path, new = tmp_path / "run", {}

    def take_its_place(progress):
        if progress.iteration == 60:
            with pytest.raises(UserError, match="Another process"):
                train(out=path, force=True)
            path.rename(tmp_path / "moved") if fate == "renamed" else shutil.rmtree(path)
            train(out=path, iterations=1)
            new.update(contents(path))

    with pytest.raises(UserError, match="moved or deleted"):
        train({"run.checkpoint_every": 20}, out=path, callback=take_its_place)
    assert new and contents(path) == new
    if fate == "renamed":
        assert jaxrec.resume(tmp_path / "moved", progress=False).metrics.equals(trained.metrics)


def test_a_change_of_working_folder_does_not_move_a_run(train, trained, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    run = train(out="run", callback=lambda _: monkeypatch.chdir(tmp_path / "elsewhere"))
    assert run.metrics.equals(trained.metrics) and list(Path().iterdir()) == []


@pytest.mark.parametrize("keep_replay", [True, False])
def test_resuming_spares_a_users_files(trained, tmp_path, keep_replay):
    path = shutil.copytree(trained.path, tmp_path / "run")
    manifest = json.loads((path / "run.json").read_text())
    (path / "run.json").write_text(json.dumps(manifest | {"keep_replay": keep_replay}))
    names = "state/notes.txt", "state/100/notes.txt", "snapshots/000000040 copy.npz", ".draft-1-paper.tex"
    mine = [path / "waves/0000" / name for name in names]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    assert jaxrec.resume(path, 121, progress=False).results["iteration"].tolist() == [121, 121]
    assert all(file.exists() for file in mine)
