"""Objects and their references as plain arrays. It knows no VM."""
