"""The final blocks, the sets that they put in force, and what the next block must be."""

from collections.abc import Collection, Sequence

from snowray.protocol.agreement.rules import RULES
from snowray.protocol.chain import merkle
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed, proposal_text
from snowray.protocol.chain.lineage import Lineage
from snowray.protocol.chain.signing import Crypto, change_problem, is_sealed
from snowray.protocol.storage import Final, LostBlockError, Save, Storage
from snowray.protocol.wire.messages import (
    NO_HASH,
    Anchor,
    Block,
    Header,
    Seal,
)

_OLD_SEALS_KEPT = 64


def payload_bytes(block: Block) -> int:
    return sum(map(len, block.transactions)) + len(block.pruned_ids)


class Chain:
    """Reads see what this step has added, as well as what is on disk.

    While it is `inheriting`, its set is that of the genesis, and only `vouch` can admit a block.
    """

    def __init__(self, genesis: Committee, crypto: Crypto, storage: Storage) -> None:
        self.id = genesis.terms.chain
        self.lineage = Lineage(genesis)
        self._crypto = crypto
        self._storage = storage
        self.unsaved: Save | None = None
        self._unsaved_ids: set[bytes] = set()
        self.tip, self.tip_hash = storage.tip()
        self._saved_tip = self.tip
        self._changes = list(storage.changes())
        self._vouched: Collection[bytes] = ()
        number = self.set_number(max(self.tip, self.lineage.inherited) + 1)
        self.committee = self.lineage.committee(self._changes, number, self.block)
        """The set in force at the next height that is still to be decided."""
        handing_over = self._changes[-1:] == [self.tip] and self.tip > self.lineage.inherited
        self.previous = (
            self.lineage.committee(self._changes, number - 1, self.block) if handing_over else None
        )
        """The set that the last final block replaced, if it replaced one."""
        self.history = merkle.History(self.tip, self._subtrees)
        last = self.block(self.tip) if self.tip else None
        self.tip_time = (last and last.time) or 0
        """The time of the last final block, or 0 if it has none."""
        self.is_old = genesis.terms.legacy and (last is None or last.place is not None)
        """Whether every block so far is of version 1, so that the next may be too."""
        self._old_seals: dict[int, Seal] = {}
        self._last_header: Header | None = None

    @property
    def inheriting(self) -> bool:
        """Whether it still lacks a block from before the refounding."""
        return self.tip < self.lineage.inherited

    @property
    def has_new_set(self) -> bool:
        """Whether a change or a refounding has put in force a set that has yet to decide a height."""
        return self.previous is not None or 0 < self.tip == self.lineage.inherited

    def hashed(self, block: Block) -> Hashed:
        return self._crypto.hash_block(self.lineage.id_at(block.height), block)

    def vouch(self, run: Sequence[Hashed], anchor: Anchor) -> bool:
        """Admit these blocks if the genesis inherits the last. The caller has checked their links."""
        if not self.lineage.inherits(run[-1].block.height, run[-1].hash, anchor.path):
            return False
        self._vouched = {hashed.hash for hashed in run}
        return True

    def saving(self) -> Save:
        if self.unsaved is None:
            self.unsaved = Save()
        return self.unsaved

    def take_save(self) -> Save | None:
        """The caller has it on disk before the next read."""
        save, self.unsaved, self._unsaved_ids, self._saved_tip = self.unsaved, None, set(), self.tip
        return save

    def _final(self, height: int) -> Final:
        return self.saving().final[height - self._saved_tip - 1]

    def _subtrees(self, height: int) -> Sequence[bytes]:
        return self._final(height).subtrees if height > self._saved_tip else self._storage.subtrees(height)

    def block(self, height: int) -> Block:
        return self._final(height).hashed.block if height > self._saved_tip else self._storage.block(height)

    def hashes(self, first: int, limit: int) -> list[bytes]:
        if first == self.tip:
            return [self.tip_hash]
        saved = list(self._storage.hashes(first, limit))
        unsaved = range(first + len(saved), min(first + limit, self.tip + 1))
        return saved + [self._final(height).hashed.hash for height in unsaved]

    def final_among(self, ids: Sequence[bytes]) -> Collection[bytes]:
        return self._unsaved_ids.intersection(ids).union(self._storage.locate(ids)) if ids else ()

    def set_number(self, height: int) -> int:
        return self.lineage.set_number(self._changes, height)

    def problem(self, hashed: Hashed) -> str | None:
        """Why this cannot be the next block, or None. The checks that cost least come first.

        It leaves out the application's verdict, the clock, and transactions that are already final.
        """
        block, ids, terms = hashed.block, hashed.ids, self.committee.terms
        if (block.height, block.parent) != (self.tip + 1, self.tip_hash):
            return "its parent is not this node's last final block"
        if self.inheriting:
            is_inherited = hashed.hash in self._vouched and self._is_intact(hashed)
            return None if is_inherited else "it is not shown to be a block that the genesis inherits"
        if block.proposer not in self.committee.stakes:
            return "its proposer is not in the set"
        if sum(map(len, block.transactions)) > terms.block_bytes or len(ids) > terms.block_transactions:
            return "it is over the limits of a block"
        if block.pruned_ids and (block.transactions or len(block.pruned_ids) % 32):
            return "it is pruned only in part"
        if (block.time is not None) != RULES[terms.rule].timed:
            return f"it is not a block of {terms.rule}"
        if block.time is not None and block.time <= self.tip_time:
            return "its time is not after its parent's"
        if not self._crypto.verify(block.proposer, block.signature, proposal_text(hashed)):
            return "its proposer's signature is false"
        if len(set(ids)) != len(ids):
            return "it has a transaction twice"
        return self._new_problem(block) if block.place is None else self._old_problem(block)

    def _old_problem(self, block: Block) -> str | None:
        allowed = self.is_old and self._has_old_form(block)
        return None if allowed else "it is of version 1, where no such block can stand"

    def _has_old_form(self, block: Block) -> bool:
        """Its hash leaves out all that version 1 did not have, so each of those has one allowed value."""
        rest = (block.history, block.change, block.handover, block.time)
        founders = self.lineage.foundings[0]
        return founders.places.get(block.proposer) == block.place and rest == (NO_HASH, None, (), None)

    def is_copy(self, hashed: Hashed, height: int) -> bool:
        """Whether it is the final block of this height, even in the fields that its hash leaves out."""
        return [hashed.hash] == self.hashes(height, 1) and self._is_intact(hashed)

    def _is_intact(self, hashed: Hashed) -> bool:
        """For a block whose hash is known to be final."""
        block, change = hashed.block, hashed.block.change
        replaced = (self.lineage.id_at(block.height), self.set_number(block.height))
        return (
            not (block.pruned_ids and (block.transactions or len(block.pruned_ids) % 32))
            and (block.place is None or self._has_old_form(block))
            and (change is None or (change.chain, change.replaces) == replaced)
            and (change is None or all(member.stake_bytes[0] for member in change.members))
            and self._crypto.verify(block.proposer, block.signature, proposal_text(hashed))
        )

    def _new_problem(self, block: Block) -> str | None:
        verify = self._crypto.verify
        if block.history != self.history.root:
            return "its history is not this node's"
        if block.change is not None and (problem := change_problem(self.committee, block.change, verify)):
            return problem
        if self.previous is None:
            return "it has a seal, though the set has not changed" if block.handover else None
        sealed = is_sealed(self.previous, self._handover(self.previous, block), verify)
        return None if sealed else "it lacks the old set's seal"

    def _handover(self, previous: Committee, block: Block) -> Seal:
        return Seal(previous.number, self.tip, self.tip_hash, block.handover)

    def append(self, hashed: Hashed) -> None:
        """Make a block final that has no `problem`."""
        block, inherited = hashed.block, self.inheriting
        if inherited and hashed.hash not in self._vouched:
            raise RuntimeError(f"block {block.height} is not one that the genesis inherits")
        if self.previous is not None:
            self.keep_seal(self._handover(self.previous, block))
        self.saving().final.append(Final(hashed, self.history.append(hashed.hash)))
        self._unsaved_ids.update(hashed.ids)
        self.tip, self.tip_hash, self.previous = block.height, hashed.hash, None
        self.is_old, self.tip_time = block.place is not None and not inherited, block.time or 0
        if block.change is not None:
            self._changes.append(block.height)
        if block.change is not None and not inherited:
            self.previous = self.committee
            self.committee = self.previous.after(block.change)

    def seal(self, set_number: int) -> Seal | None:
        """The seal on the highest block of this set that has one."""
        unsaved = (
            [seal for seal in self.unsaved.seals if seal.set_number == set_number] if self.unsaved else []
        )
        return unsaved[-1] if unsaved else self._storage.seal(set_number)

    def handover(self) -> Seal | None:
        """The seal that the first block of a new set must carry, once it has been gathered."""
        seal = None if self.previous is None else self.seal(self.previous.number)
        return seal if seal is not None and seal.height == self.tip else None

    def keep_seal(self, seal: Seal) -> None:
        """Keep a checked seal on a final block."""
        if self.is_old:
            # A block of version 1 has no history, so its seal proves no other block.
            if len(self._old_seals) >= _OLD_SEALS_KEPT:
                del self._old_seals[next(iter(self._old_seals))]
            self._old_seals[seal.height] = seal
        kept = self.seal(seal.set_number)
        if kept is None or kept.height < seal.height:
            save = self.saving()
            save.seals = [*(other for other in save.seals if other.set_number != seal.set_number), seal]

    def anchor(self, height: int) -> Anchor | None:
        """What proves this final block to anyone who knows its set. An inherited one needs no signature."""
        genesis = self.lineage.genesis
        if genesis.ancestor is not None and height <= genesis.ancestor.height:
            unsigned = Seal(genesis.number, genesis.ancestor.height, genesis.ancestor.hash, ())
            return (
                None
                if self.inheriting
                else Anchor(unsigned, None, self.lineage.path_to(height, self.history.span))
            )
        return self.anchor_by(self.seal(self.set_number(height)), height)

    def anchor_by(self, seal: Seal | None, height: int) -> Anchor | None:
        """The way from a final block to a seal of its own set."""
        if seal is None or seal.height < height:
            return None
        if seal.height == height:
            return Anchor(seal)
        if self._last_header is None or self._last_header.height != seal.height:
            try:
                self._last_header = self._crypto.hash_block(self.id, self.block(seal.height)).header
            except LostBlockError:
                return None
        if self._last_header is None:
            return Anchor(self._old_seals[height]) if height in self._old_seals else None
        return Anchor(seal, self._last_header, merkle.path(height - 1, seal.height - 1, self.history.span))
