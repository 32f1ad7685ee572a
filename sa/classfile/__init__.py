"""Class files, rebuilt from the VM's memory, and the loaders that their classes belong to."""
