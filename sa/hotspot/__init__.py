"""HotSpot's own description of itself: its tables, flags, containers and encodings."""
