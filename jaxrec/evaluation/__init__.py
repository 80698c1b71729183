"""Scoring policies, and saying how sure a comparison is."""
