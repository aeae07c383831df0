"""A validator as a pure state machine, with no clock, socket, file or global randomness.

`host.py` is the boundary that the node and the simulators implement, and `machine.py` joins the parts.
Each rule's safety rests on its `ballot.py`, under `agreement/`. Times are whole microseconds.
"""
