"""What profiles and traps say about a method."""
