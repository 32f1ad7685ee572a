"""Where the time goes: samples of stacks, taken from outside while the VM runs."""
