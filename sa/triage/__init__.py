"""What a VM is, and why it died or hangs."""
