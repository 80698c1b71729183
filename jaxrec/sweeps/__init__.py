"""Many runs at once: planning them, spreading them over devices, and training them in chunks."""
