"""The node's side of an application: executing behind finality, keeping results, and snapshots."""
