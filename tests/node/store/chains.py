"""Signed blocks for a store, made without a machine."""

from msgspec.structs import replace

from snowray.protocol.digests import hash_block, proposal_text
from snowray.protocol.merkle import History
from snowray.protocol.messages import Block
from snowray.protocol.storage import Final, Save


class Grower:
    """Extends the chain of an open directory."""

    def __init__(self, home):
        self.store, self.key = home.store, home.key
        self.chain = home.charter.committee.terms.chain
        self.height, self.parent = home.store.tip()
        self.history = History(self.height, home.store.subtrees)

    def block(self, transactions, **fields):
        """A block for the next height."""
        key = self.key.public_key().public_bytes_raw()
        block = Block(
            self.height + 1, self.parent, key, self.history.root, tuple(transactions), b"", **fields
        )
        hashed = hash_block(self.chain, block)
        return hashed._replace(block=replace(block, signature=self.key.sign(proposal_text(hashed))))

    def final(self, hashed):
        self.height, self.parent = self.height + 1, hashed.hash
        return Final(hashed, self.history.append(hashed.hash))

    def grow(self, *transactions, **fields):
        hashed = self.block(transactions, **fields)
        self.store.save(Save([self.final(hashed)]))
        return hashed
