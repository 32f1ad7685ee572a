"""The bits of an object's mark word."""

LOCK_BITS = 3
STACK_LOCKED, UNLOCKED, INFLATED = 0, 1, 2
FORWARDED = 3  # the other bits are then the new address

# Only in the VMs that have biased locking.
BIAS_BITS, BIASED, BIAS_ALIGNMENT = 7, 5, 2048


def old_identity_hash(mark: int) -> int:
    """The identity hash in a mark word, in the VMs that name anonymous classes by it.

    It is 0 if there is none, or a lock displaces it.
    """
    return mark >> 8 & 0x7FFFFFFF if mark & BIAS_BITS == UNLOCKED else 0
