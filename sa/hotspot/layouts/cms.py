"""How CMS marks a free chunk."""

# With compressed references, in the first word. Without, bit 0 of the second word marks it.
FREE_MASK, FREE, SIZE_SHIFT = 0x87, 0x81, 8
MIN_CHUNK_WORDS = 3
