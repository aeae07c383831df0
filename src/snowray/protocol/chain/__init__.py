"""Final blocks, sets and their terms, hashes and signed texts."""
