"""The compiled part of the simulator: networks in lock step, between two values.

A round is a few passes over flat arrays, each simple enough for the compiler to vectorize.
"""
