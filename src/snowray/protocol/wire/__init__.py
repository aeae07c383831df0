"""Messages, frames and lanes, and whom they can reach."""
