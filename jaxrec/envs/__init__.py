"""Simulated users, behind one protocol."""
