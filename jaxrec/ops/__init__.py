"""Array operations that know nothing of worlds or learners."""
