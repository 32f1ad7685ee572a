"""What the report shows. `sa.render.report` draws it."""
