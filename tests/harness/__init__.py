"""Real VMs for the tests and the benchmark: finding them, running programs, taking cores."""
