"""Signed blocks for a store, made without a machine."""

import sqlite3
from contextlib import closing

from msgspec.structs import replace

from snowray.protocol.chain.digests import change_text, final_text, hash_block, proposal_text, transaction_ids
from snowray.protocol.chain.merkle import History
from snowray.protocol.storage import Final, Save
from snowray.protocol.wire.messages import Block, Change, Member, Seal, Signature


class Grower:
    """Extends the chain of an open directory."""

    def __init__(self, home):
        self.store, self.key = home.store, home.key
        terms = home.charter.committee.terms
        self.chain, self._is_timed = terms.chain, terms.rule == "ray-bft"
        self.height, self.parent = home.store.tip()
        self.history = History(self.height, home.store.subtrees)

    def block(self, transactions, **fields):
        """A block for the next height."""
        key = self.key.public_key().public_bytes_raw()
        fields.setdefault("time", self.height + 1 if self._is_timed else None)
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

    def change(self, committee):
        """A change of this validator's stake, approved by it alone."""
        (member,) = committee.members
        terms = committee.terms.as_stated() if committee.terms.stated else None
        change = Change(self.chain, committee.number, (Member.of(member.key, member.stake + 1),), (), terms)
        return replace(change, approvals=(Signature(member.key, self.key.sign(change_text(change))),))

    def seal(self, set_number):
        """On the last block."""
        signature = self.key.sign(final_text(self.chain, set_number, self.height, self.parent))
        key = self.key.public_key().public_bytes_raw()
        return Seal(set_number, self.height, self.parent, (Signature(key, signature),))


def edit(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


def ruin(directory, transaction):
    """Damage a transaction and its id, so that neither can be made afresh from the other."""
    for content in (transaction, *transaction_ids([transaction])):
        edit(directory / "chain.db", content, content[:-1] + bytes([content[-1] ^ 1]))


def sql(directory, statement):
    with closing(sqlite3.connect(directory / "chain.db")) as database, database:
        database.execute(statement)
