"""Seed-parallel training of reinforcement-learning recommenders."""
