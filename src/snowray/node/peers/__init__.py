"""Links to other nodes: mutual TLS 1.3, pinned to the keys of the validator sets and of admitted followers.

`roster.py` says who is admitted, `tls.py` holds their certificates, `link.py` is one connection,
`dialling.py` makes connections, and `mesh.py` keeps one link to each peer. A link can lose any message.
"""
