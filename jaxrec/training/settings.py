"""The `run.*` settings."""

from jaxrec.core.settings import Settings, setting

SWEEPABLE = ("run.sessions", "run.batch")


class RunSettings(Settings):
    seeds: int = setting(4, "Seeds for each setting.", low=1, high=100_000)
    first_seed: int = setting(
        0, "The first of them: tune on some seeds, and report on others.", low=0, high=10**9
    )
    iterations: int = setting(30_000, "Rounds of acting in every session, then learning.", low=1)
    sessions: int = setting(32, "Sessions that step together in one run.", low=1, high=2**22)
    batch: int = setting(64, "Transitions in an update.", low=1, high=2**22)
    log: str = setting("", "A world's log to learn from instead of acting: `sessions` rows an iteration.")

    log_every: int = setting(250, "Iterations that a row of training metrics averages.", low=1)
    evaluate_every: int = setting(2000, "Iterations between snapshots, each a point of the curve.", low=1)
    curve_sessions: int = setting(256, "Greedy sessions behind a point of the curve.", low=1)
    eval_sessions: int = setting(2048, "Greedy sessions behind a reported figure.", low=1, high=10**6)
    checkpoint_every: int = setting(
        0, "Iterations between full checkpoints, besides one every 3 minutes.", low=0
    )
    tensorboard: bool = setting(False, "Also write the metrics for TensorBoard, in the run's folder.")

    memory_gb: float = setting(0.0, "Memory for a wave of runs; 0 takes a safe share of what is free.", low=0)
    keep_gb: float = setting(2.0, "A sweep with more replay than this drops that of finished runs.", low=0)

    def periods(self) -> list[int]:
        """Training pauses for the host at every multiple of each of these."""
        return [n for n in (self.iterations, self.log_every, self.evaluate_every, self.checkpoint_every) if n]
