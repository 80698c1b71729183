"""Using a trained policy: recommending, exporting and simulating logs."""
