"""Seals, and making and checking proofs."""
