"""Small self-contained cores: what the queries read, less what may be secret."""
