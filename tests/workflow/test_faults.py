import errno
import json
import os
import shutil
import signal
import socket
import subprocess
import time

import jax
import numpy as np
import pandas as pd
import pytest
from orbax.checkpoint import v1 as orbax

import jaxrec
from jaxrec import UserError
from jaxrec.core.errors import Stopped
from jaxrec.store import checkpoints


class CrashError(Exception):
    pass


def at(iteration, action):
    def callback(progress):
        if progress.iteration == iteration:
            action()

    return callback


def crash():
    raise CrashError


def assert_same(run, expected):
    """Every table and the whole final state, bit for bit."""
    for table in ("results", "curves", "metrics"):
        assert (run.path / f"{table}.csv").read_text() == (expected.path / f"{table}.csv").read_text()
    states = [orbax.load(next(x.folder.waves[0].states.glob("*120"))) for x in (run, expected)]
    jax.tree.map(np.testing.assert_array_equal, *states)


def test_extending_a_run_equals_training_it_in_one_go(train, trained):
    assert_same(jaxrec.train(resume=train(iterations=47), iterations=120, progress=False), trained)


def test_resuming_a_finished_run_changes_nothing(trained):
    before = (trained.path / "results.csv").stat().st_mtime_ns
    assert jaxrec.resume(trained).timing == trained.timing
    assert (trained.path / "results.csv").stat().st_mtime_ns == before
    with pytest.raises(UserError, match="already reached"):
        jaxrec.resume(trained, 10)


@pytest.mark.parametrize(("every", "when"), [(0, 80), (33, 100), (60, 120)])
def test_a_crash_loses_and_doubles_no_row(train, trained, tmp_path, every, when):
    with pytest.raises(CrashError):
        train({"run.checkpoint_every": every}, out=tmp_path / "run", callback=at(when, crash))
    assert_same(jaxrec.resume(tmp_path / "run"), trained)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_save_and_stop(train, trained, tmp_path, number):
    with pytest.raises(Stopped) as stopped:
        train(out=tmp_path / "run", callback=at(60, lambda: signal.raise_signal(number)))
    assert stopped.value.exit_code == 128 + number
    run = jaxrec.load(tmp_path / "run")
    assert checkpoints.saved(run.folder.waves[0].states) == [60]
    assert run.evaluate()["iteration"].tolist() == [60, 60]
    assert_same(jaxrec.resume(run), trained)


def test_a_live_run_can_be_evaluated_but_not_written_twice(train, tmp_path):
    def meddle():
        assert jaxrec.evaluate(tmp_path / "run")["iteration"].tolist() == [40, 40]
        with pytest.raises(UserError, match="Another process"):
            jaxrec.resume(tmp_path / "run")
        crash()

    with pytest.raises(CrashError):
        train(out=tmp_path / "run", callback=at(60, meddle))


def test_a_full_disk_and_a_damaged_checkpoint_spare_the_one_before(train, trained, tmp_path, monkeypatch):
    def full(_, path, *__, **___):
        path.with_suffix(".orbax-checkpoint-tmp").mkdir()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(UserError, match="no space"):
        train(
            {"run.checkpoint_every": 30},
            out=tmp_path / "run",
            callback=at(80, lambda: monkeypatch.setattr("orbax.checkpoint.Checkpointer.save", full)),
        )
    monkeypatch.undo()
    earlier, latest = sorted((tmp_path / "run/waves/0000/state").iterdir())

    largest = max(
        (path for path in latest.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size
    )
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        jaxrec.resume(tmp_path / "run")
    latest.rename(latest.with_suffix(".damaged"))
    assert earlier.exists()
    assert_same(jaxrec.resume(tmp_path / "run"), trained)


def test_kill_during_a_save(command, trained, tmp_path):
    process = subprocess.Popen([*command, "--out", tmp_path / "run", "--set=run.checkpoint_every=10"])
    wave = tmp_path / "run/waves/0000"
    while process.poll() is None and not list(wave.glob("state/.*draft*/*[3-9]0*tmp*")):
        time.sleep(0.002)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert_same(jaxrec.resume(tmp_path / "run"), trained)
    assert not list(tmp_path.rglob("*draft*"))


def in_a_cluster(words, devices):
    """Runs the command in a process for each count of `devices`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    processes = [
        subprocess.Popen(
            [*words, f"--coordinator={address}", f"--processes={len(devices)}", f"--process-id={n}"],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": str(count)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for n, count in enumerate(devices)
    ]
    try:
        printed = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [
        subprocess.CompletedProcess(words, p.returncode, *text)
        for p, text in zip(processes, printed, strict=True)
    ]


def test_processes_with_unequal_device_counts_are_refused(command, tmp_path):
    for done in in_a_cluster([*command, "--out", tmp_path / "run"], devices=(2, 1)):
        assert done.returncode == 2 and "these have 2, 1. On CPUs, set JAX_NUM_CPU_DEVICES=1" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_two_processes_train_and_another_device_count_resumes(command, trained, tmp_path):
    flags = "--seeds=5", "--iterations=60", "--json"
    main, other = in_a_cluster([*command, "--out", tmp_path / "run", *flags], devices=(2, 2))
    assert (main.returncode, other.returncode) == (0, 0), (main.stderr, other.stderr)
    assert len(json.loads(main.stdout)["reward"]) == 5 and other.stdout == ""

    run = jaxrec.resume(tmp_path / "run", 120)
    assert run.folder.manifest["devices"].startswith("4 x")
    pd.testing.assert_frame_equal(run.metrics.query("run < 2"), trained.metrics, rtol=1e-4)


@pytest.mark.parametrize("name", ["run.json", "environment/simulator.json"])
def test_a_newer_format_is_refused(trained, tmp_path, name):
    path = shutil.copytree(trained.path, tmp_path / "run") / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="Upgrade jaxrec"):
        jaxrec.evaluate(tmp_path / "run")


@pytest.mark.parametrize(
    "name", ["run.json", "results.csv", "environment/tables.npz", "waves/0000/snapshots/000000120.npz"]
)
def test_a_cut_file_is_named(trained, tmp_path, name):
    path = shutil.copytree(trained.path, tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(UserError, match=f"{path.name}.*damaged"):
        jaxrec.evaluate(tmp_path / "run")
