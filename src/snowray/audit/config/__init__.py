"""What an avalanchego operator has in hand: configs, API replies, logs and metrics."""
