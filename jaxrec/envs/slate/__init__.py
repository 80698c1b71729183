"""The slate simulator, and fitting it to a log."""
