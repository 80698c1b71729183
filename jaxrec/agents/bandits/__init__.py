"""Learners that maximise the next click alone, without a neural network."""
