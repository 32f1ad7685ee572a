"""What a running VM does from one moment to the next. Nothing here pauses it."""
