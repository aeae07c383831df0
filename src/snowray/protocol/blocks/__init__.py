"""Getting blocks: turns, relays, fetching, catching up and serving."""
