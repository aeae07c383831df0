"""`reproduce`: the Ray paper's claims, measured."""
