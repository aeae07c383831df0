"""A validator as a pure state machine, with no clock, socket, file or global randomness.

`host.py` is the boundary that the node and the simulators implement, and `machine.py` joins the parts.
Safety rests on `ballot.py`. docs/spec-ray-async.md specifies the rule. Times are whole microseconds.
"""
