"""Deciding one height: the interface, what rules share, and a folder for each rule."""
