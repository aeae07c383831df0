"""What the fault runs know of `ray-bft`: its judge, its lies, its whims and its mistakes."""
