"""What a learner remembers of its experience."""

from jaxrec.replay.memories import Memory, Minibatches, NStepReplay, Replay, Rollout
from jaxrec.replay.ring import add, empty, filled, sample

__all__ = ["Memory", "Minibatches", "NStepReplay", "Replay", "Rollout", "add", "empty", "filled", "sample"]
