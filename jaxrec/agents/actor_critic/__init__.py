"""Learners whose actor chooses the slate, and whose critic judges it."""
