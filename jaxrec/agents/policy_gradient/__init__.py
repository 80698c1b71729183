"""Learners that raise the probability of the slates that did well, in rollouts of their own policy."""
