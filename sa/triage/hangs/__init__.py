"""Why threads do not go on."""
