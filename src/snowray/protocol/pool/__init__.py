"""What waits for a block."""
