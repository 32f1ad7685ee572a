"""One module per area. Each has `jobs(bench)`, which starts its targets and yields Jobs."""
