"""The machine: its devices, its memory, other processes, and the cache of compiled programs."""
