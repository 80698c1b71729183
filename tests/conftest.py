import gc
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# Workers and child processes inherit these, so each program is compiled once for the whole session.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
# Compiling is most of the time.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_cpu_opt_preset=CPU_OPT_PRESET_FAST_COMPILE"
    " --xla_llvm_disable_expensive_passes=true --xla_cpu_parallel_codegen_split_count=1",
)
os.environ.setdefault("FLAX_PROFILE", "0")  # these two only label operations for a profiler
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
OWN_CACHE = None if "JAXREC_CACHE" in os.environ else tempfile.mkdtemp(prefix="jaxrec-tests-")
os.environ["JAXREC_CACHE"] = OWN_CACHE or os.environ["JAXREC_CACHE"]

gc.set_threshold(100_000)  # tracing makes many small objects, and each pass looks at every cached program

SMALL = {
    "agent.width": 8,
    "agent.critic_widths": [16],
    "agent.replay_size": 512,
    "run.sessions": 8,
    "run.batch": 16,
    "run.seeds": 2,
    "run.iterations": 120,
    "run.log_every": 20,
    "run.evaluate_every": 40,
    "run.eval_sessions": 64,
    "run.curve_sessions": 16,
}


@pytest.fixture(scope="session", autouse=True)
def shared_compile_cache():
    """Outside a verb the cache is off, and many tests compile programs without one."""
    from jaxrec.runtime.verbs import verb

    with verb():
        yield


def pytest_unconfigure():
    if OWN_CACHE:
        shutil.rmtree(OWN_CACHE, ignore_errors=True)


@pytest.fixture(autouse=True)
def release_programs():
    """Each compiled program holds memory maps, and at Linux's limit of 65,530 the compiler crashes."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        import jax

        jax.clear_caches()
        gc.collect()


@pytest.fixture(scope="session")
def optimised_cli():
    """Runs the command line in a new process with XLA's usual optimisations, which pay off on real sizes."""
    environment = os.environ | {"XLA_FLAGS": ""}
    return lambda *words: subprocess.run(
        [sys.executable, "-m", "jaxrec", *words], env=environment, check=True
    )


@pytest.fixture(scope="session")
def real_data():
    """The folder of real logs that JAXREC_TEST_DATA names."""
    if "JAXREC_TEST_DATA" not in os.environ:
        pytest.skip("JAXREC_TEST_DATA is not set")
    return Path(os.environ["JAXREC_TEST_DATA"])


@pytest.fixture(scope="session")
def demo():
    from jaxrec.store import lookup

    return lookup.demo()


@pytest.fixture(scope="session")
def rated():
    """A simulator with a choice model."""
    import jaxrec
    from tests.core.worlds import rated_log

    return jaxrec.fit(rated_log())


@pytest.fixture(scope="session")
def train(demo, tmp_path_factory):
    """`jaxrec.train` at a small size, in a new folder."""
    import jaxrec

    def small(settings=None, **options):
        options = {"out": tmp_path_factory.mktemp("run"), "progress": False} | options
        return jaxrec.train(settings=SMALL | (settings or {}), **options)

    return small


@pytest.fixture(scope="session")
def trained(train):
    return train()


@pytest.fixture(scope="session")
def command(demo):
    """The words of `jaxrec train` at the same small size."""
    sets = [f"--set={key}={value}" for key, value in SMALL.items()]
    return [sys.executable, "-m", "jaxrec", "train", *sets]


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process."""
    from jaxrec.cli import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["jaxrec", *map(str, words)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return subprocess.CompletedProcess(words, stopped.value.code, *capsys.readouterr())

    return run
