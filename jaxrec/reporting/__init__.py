"""Plots, tables and the HTML report. Nothing here imports JAX.

The package imports none of its modules, so that a table does not wait for matplotlib.
"""
