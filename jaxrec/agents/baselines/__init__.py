"""Learners to compare reinforcement learning with."""
