import json
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from jaxrec.core.config import parse_value, parse_values


def test_help_imports_nothing_heavy():
    probe = "import sys, jaxrec.cli; print({'jax', 'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"


def test_values_are_toml_or_bare_words():
    assert [parse_value(text) for text in ("1e-3", ".5", "true", "[8, 4]", "sasrec", '"7"')] == [
        1e-3,
        0.5,
        True,
        [8, 4],
        "sasrec",
        "7",
    ]
    assert parse_values("[8,4],[16]") == [[8, 4], [16]]
    assert parse_values("hac, dueling-dqn") == ["hac", "dueling-dqn"]


def test_the_main_job(cli, command, tmp_path):
    fitted = json.loads(
        cli("fit", "demo", "--out", tmp_path / "sim", "--set", "model.epochs=1", "--json").stdout
    )
    assert fitted["items"] == 400 and fitted["auc"] > fitted["baseline_auc"]

    (tmp_path / "run.toml").write_text("[agent]\nsigma = 0.25\ngamma = 0.5\n")
    flags = (
        "--env",
        tmp_path / "sim",
        "--out",
        tmp_path / "run",
        "--config",
        tmp_path / "run.toml",
        "--set",
        "agent.gamma=0.8",
    )
    trained = json.loads(cli(*command[3:], *flags, "--json").stdout)
    settings = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert (settings["agent.sigma"], settings["agent.gamma"]) == (0.25, 0.8)
    assert trained["ms_per_iteration"] > 0 and (tmp_path / "run/curve.png").stat().st_size > 5000

    (tmp_path / "sim").rename(tmp_path / "gone")
    evaluated = json.loads(cli("evaluate", tmp_path / "run", "--json").stdout)
    for key in ("reward", "depth", "references", "iteration"):
        assert evaluated[key] == trained[key]
    assert (
        "oracle"
        in cli("evaluate", tmp_path / "run", "--env", tmp_path / "gone", "--checkpoint", "all").stdout
    )
    assert "constant" in cli("train", "--resume", tmp_path / "run").stdout

    slate = json.loads(cli("recommend", tmp_path / "run", "--history", "1,2,3", "--k", 4, "--json").stdout)
    assert len(slate["items"]) == 4 and slate["scores"] == sorted(slate["scores"], reverse=True)
    assert cli("report", tmp_path / "run", "--out", tmp_path / "table.csv").returncode == 0
    assert pd.read_csv(tmp_path / "table.csv")["mean"].item() == pytest.approx(
        sum(trained["reward"]) / 2, abs=0.01
    )


def test_a_plugin_file_and_a_sweep_from_toml(cli, command, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from jaxrec.agents.actor_critic.hac import Hac\nclass Mine(Hac):\n    name = 'mine'\n"
    )
    (tmp_path / "sweep.toml").write_text(
        'samples = 2\n[agent]\nname = "mine"\n[random]\nagent.rate = "log:1e-4:1e-2"\n'
    )
    flags = (
        "--plugin",
        tmp_path / "mine.py",
        "--config",
        tmp_path / "sweep.toml",
        "--grid",
        "agent.sigma=0.1,0.2",
    )
    printed = subprocess.check_output(
        [*command[:3], "sweep", *command[4:], *flags, "--out", tmp_path / "run", "--json"]
    )
    runs = pd.DataFrame(json.loads(printed)["runs"])
    assert (
        runs["agent"].eq("mine").all()
        and runs.groupby(["agent.rate", "agent.sigma"]).size().tolist() == [2] * 4
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train --set agent.sigmma=1", "Did you mean 'agent.sigma'"),
        ("train --set agent.gamma=1.5", "agent.gamma must be at most 1"),
        ("train --set agent.rate=nan", "finite"),
        ("train --set agent.width=2.5", "whole number"),
        ("train --set env.clicks=saturate", "Did you mean 'saturated'"),
        ("train --set env.repeats=maybe", "true or false"),
        ("train --set env.weights=[1,1]", "each behaviour"),
        ("train --set sigma", "KEY=VALUE"),
        ("train --set data.min_interactions=3", "jaxrec fit"),
        ("train --seeds 0", "at least 1"),
        ("train --agent hacc", "Did you mean 'hac'"),
        ("train --agent dueling-dqn --td decomposed", "no decomposed form"),
        ("train --agent supervised --set agent.quantiles=8", "no meaning"),
        ("train --set agent.cvar=0.5", "agent.quantiles"),
        ("train --set agent.replay_size=2000000000", "Lower agent.replay_size"),
        ("train --batch 4000000", "Lower run.batch"),
        ("train --env missing", "no environment 'missing'"),
        ("train --env .", "not a simulator"),
        ("train --out .", "already exists"),
        ("train --config missing.toml", "missing.toml"),
        ("train --resume .", "not a run"),
        ("train --resume . --seeds 3", "only iterations"),
        ("train --processes 2", "coordinator"),
        ("sweep --grid run.seeds=1,2", "cannot be swept"),
        ("sweep --random agent.rate=log:0:1", "LOW:HIGH"),
        ("sweep --seeds 100000 --grid agent.sigma=1,2", "limit"),
        ("sweep --grid agent.sigma=1 --grid agent.sigma=2", "twice"),
        ("sweep --random agent.sigma=0:1 --set samples=2.5", "samples must be"),
        ("evaluate missing", "does not exist"),
        ("fit missing.csv --out sim", "missing.csv"),
        ("fit demo --out sim --set model.widht=3", "Did you mean 'model.width'"),
        ("fit demo --out .", "already exists"),
        ("simulate --users 0 --out log.csv", "at least 1"),
        ("simulate --policy best --out log.csv", "best"),
        ("bench everything", "suite"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_writes_nothing(cli, demo, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("mine")
    done = cli(*words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and len(done.stderr.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_bench_times_what_it_is_asked_to(cli):
    flags = (
        "--env=demo",
        "--seeds=2",
        "--sessions=8",
        "--batch=16",
        "--iterations=5",
        "--agent=supervised",
        "--json",
    )
    (row,) = json.loads(cli("bench", *flags).stdout)["paper"]
    assert row["steps_per_s"] == pytest.approx(2 * 8 * 1000 / row["ms_per_iteration"])


def test_bench_times_several_suites_in_one_command(cli, monkeypatch):
    monkeypatch.setattr("jaxrec.bench.features.FEATURE_NAMES", ["counts", "svd-5"])
    flags = "--env=demo", "--agent=popularity", "--seeds=2", "--iterations=5", "--set=run.eval_sessions=16"
    tables = json.loads(cli("bench", "features", "table", *flags, "--json").stdout)
    assert [row["feature"] for row in tables["features"] if row["users_per_s"] > 0] == ["counts", "svd-5"]
    (row,) = tables["table"]
    assert (row["runs"], row["iterations"]) == (2, 5) and 0 < row["compile_s"] < row["seconds"]


def test_the_settings_page_is_current():
    printed = subprocess.check_output([sys.executable, "-m", "jaxrec", "settings"], encoding="utf-8")
    assert printed == (Path(__file__).parents[2] / "docs/settings.md").read_text("utf-8")


def test_the_api_reference_is_current():
    docs = Path(__file__).parents[2] / "docs"
    assert runpy.run_path(docs / "write_api.py")["page"]() == (docs / "api.md").read_text("utf-8")
