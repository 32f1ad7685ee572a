"""Small self-contained cores: the VM's own structures, without the heap's bulk or any secret."""
