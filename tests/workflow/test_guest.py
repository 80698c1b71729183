"""What jaxrec changes in its user's process, and its cache of compiled programs."""

import os
import subprocess
import sys
import time
from compression import zstd

import pytest

from jaxrec.runtime import compile_cache

START = """
import importlib, logging, os, pathlib, pkgutil, signal, warnings
import jax

def state():
    root, absl = logging.root, logging.getLogger("absl")
    logs = [(logger.level, [*logger.handlers], [*logger.filters]) for logger in (root, absl)]
    return dict(jax.config.values), logs, signal.getsignal(signal.SIGTERM)

def compile(name):
    def program(x):
        return x + 1
    program.__name__ = name
    jax.jit(program)(1.0)

def cached(folder="cache/programs"):
    return {path.name.split("-")[0].removeprefix("jit_") for path in pathlib.Path(folder).glob("*-cache")}
"""


@pytest.fixture
def in_a_new_process(tmp_path, pytestconfig):
    """Runs code that holds its own assertions, without any of the choices that the tests make for JAX."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("JAX")}
    own = {"JAXREC_CACHE": "cache", "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(pytestconfig.rootpath)}

    def run(code):
        words = [sys.executable, "-c", START + code]
        done = subprocess.run(words, cwd=tmp_path, env=inherited | own, capture_output=True, text=True)
        return done.stderr if done.returncode else "passed"

    return run


def test_importing_changes_nothing_and_a_verb_only_the_devices(in_a_new_process):
    code = """
import absl.logging  # which Flax imports, and which makes its own logger
before = state()
import jaxrec
for module in pkgutil.walk_packages(jaxrec.__path__, "jaxrec."):
    if module.name != "jaxrec.__main__":
        importlib.import_module(module.name)
[getattr(jaxrec, name) for name in jaxrec.__all__]

def unchanged(**expected):
    config, *rest = state()  # libraries add options of their own
    return {key: config[key] for key in before[0]} == before[0] | expected and rest == [*before[1:]]

assert unchanged() and not os.listdir()
jaxrec.environment("recogym")
assert jax.device_count() == os.process_cpu_count()

import numpy as np
from jaxrec.store import checkpoints
checkpoints.save(pathlib.Path("state"), 1, {"x": np.ones(1)}, keep=1)
assert unchanged(jax_num_cpu_devices=os.process_cpu_count())
"""
    assert in_a_new_process(code) == "passed"


def test_the_cache_holds_only_a_verbs_programs_and_a_users_own_is_left_alone(in_a_new_process):
    code = """
from jaxrec.runtime import compile_cache
from jaxrec.runtime.verbs import verb
from jaxrec.sweeps.watchers import users_own
compile_cache.WORTH_KEEPING_SECONDS = 0
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_num_cpu_devices", 3)

@verb()
def work():
    with verb():
        compile("inner")
    users_own(compile)("callback")
    compile("outer")

before = state()
work()
compile("afterwards")
assert cached() == {"inner", "outer"} and state() == before and jax.device_count() == 3

(entry,) = pathlib.Path("cache/programs").glob("jit_inner*")
os.truncate(entry, size := entry.stat().st_size // 2)
with warnings.catch_warnings(action="error"):
    work()
assert entry.stat().st_size > size

jax.config.update("jax_compilation_cache_dir", "mine")
before = state()
work()
compile("afterwards")
assert cached("mine") == {"inner", "callback", "outer", "afterwards"} and state() == before
"""
    assert in_a_new_process(code) == "passed"


def test_the_cache_drops_cut_entries_and_then_the_least_recently_used(tmp_path, monkeypatch):
    folder, entry, now = tmp_path / "[odd]", zstd.compress(bytes(100)), time.time()
    folder.mkdir()
    contents = {"empty": b"", "cut": entry[:-1], "new": entry, "recent": entry, "stale": entry}
    for age, (name, content) in enumerate(contents.items()):
        (folder / f"{name}-cache").write_bytes(content)
        os.utime(folder / f"{name}-cache", (now - age, now - age))
    monkeypatch.setattr(compile_cache, "LIMIT_BYTES", 2 * len(entry))
    compile_cache.tidy(folder)
    assert {path.name for path in folder.glob("*-cache")} == {"new-cache", "recent-cache"}
