"""What profiles, traps and compiled code say about a method."""
