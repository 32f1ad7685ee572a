"""Results drawn as text, JSON or HTML. One module per topic; nothing here reads a VM."""
