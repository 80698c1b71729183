"""Learners that give each item a value."""
