"""Which Ed25519 keys a new set may have."""

_PRIME = 2**255 - 19


def key_problem(key: bytes) -> str | None:
    """Why these 32 bytes cannot be a member's key, or None.

    Anyone can sign for a point of small order, and a second encoding would give one key two seats. Bytes that
    are no point at all pass, since nothing verifies under them. Sets that older releases accepted may have
    any key, so call this only for a set that no such release can read.

    >>> key_problem(bytes(32))
    'its key has small order, so anyone could sign with it'
    """
    y = int.from_bytes(key, "little") % 2**255
    if y >= _PRIME:
        return "its key is not in the canonical encoding"
    square = y * y % _PRIME
    # Orders 1, 2 and 4 have y = 1, −1 and 0. Doubling a point of order 8 gives y = 0, so it has x² = −y², and
    # the curve's equation becomes d·y⁴ + 2y² − 1 = 0, where d = −121665/121666.
    if square in (0, 1) or (121666 * (2 * square - 1) - 121665 * square * square) % _PRIME == 0:
        return "its key has small order, so anyone could sign with it"
    return None
