"""For protocol designers: certificates, replays, simulators and sweeps."""
