"""Looking closer: what an address is, raw memory, and bytecodes."""
