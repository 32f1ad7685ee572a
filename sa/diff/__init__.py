"""What changed between two moments: `moment` reads one, and `compare` needs no VM."""
