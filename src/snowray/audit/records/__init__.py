"""What an avalanchego node's logs and metrics show of its polls."""
