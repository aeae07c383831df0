"""`tune`: the fastest parameters that survive an outage within a risk."""
