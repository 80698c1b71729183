"""What is kept on disk: simulators, runs and checkpoints, with their formats."""
