"""What the fault runs know of `ray-async`: its judge, its lies, its whims and its mistakes."""
