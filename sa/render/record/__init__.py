"""`record`: a table for the terminal, and files for a browser or for other tools."""
