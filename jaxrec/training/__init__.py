"""One run as pure functions: act, step, remember, update."""
