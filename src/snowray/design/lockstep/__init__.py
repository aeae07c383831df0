"""Whole networks in lock step, under attack."""
