"""What a learner remembers of its experience."""

from jaxrec.replay.memories import Memory, NStepReplay, Replay, Rollout
from jaxrec.replay.ring import add, empty, filled, sample

__all__ = ["Memory", "NStepReplay", "Replay", "Rollout", "add", "empty", "filled", "sample"]
