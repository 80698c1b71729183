"""Contract checks for a learner or a world of your own. Each raises an error that names the cause."""

from jaxrec.checks.agents import check_agent
from jaxrec.checks.environments import check_environment

__all__ = ["check_agent", "check_environment"]
