"""What every other part may use: errors, settings, safe files, and the types that they exchange."""
