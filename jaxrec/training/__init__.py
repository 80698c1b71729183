"""The fused loop, and the host code that runs it for many seeds and saves it."""
