"""The design's arithmetic, hashes and rules for blocks, written again so that the observer shares no code
with what it judges.
"""

from fractions import Fraction
from functools import cache, lru_cache
from hashlib import sha256, sha512

from scipy.special import bdtrc

RUN_DRAWS = 2**16
HALF, THREE_QUARTERS = Fraction(1, 2), Fraction(3, 4)
ZERO = bytes(32)
REFUSED = b"refuse"
"""The application refuses every transaction that begins with this."""
CONTESTED = b"contest"
"""Only a strict validator's application refuses these."""


class ViolationError(AssertionError):
    pass


class ExcusedError(Exception):
    """The run has met a limit that the design admits, such as an error of a deliberately weak certificate."""


def fail(node, problem):
    raise ViolationError(f"validator {node.key[0]} {problem}")


def require(condition, problem):
    if not condition:
        raise ViolationError(problem)


def sign(key, text):
    """Cheap, and bound to its key and text. It cannot be forged because liars only pass their own keys."""
    return sha512(key + text).digest()


@cache
def _shares(is_bft, max_faulty):
    """f, and the shares that finalize a block, prove it, and approve a change."""
    faulty = Fraction(str(max_faulty))
    return (faulty, *[(1 + faulty) / 2] * 3) if is_bft else (faulty, HALF + faulty, faulty, Fraction(2, 3))


class Seats:
    """One validator set and its terms. `level` is ε."""

    def __init__(self, number, members, terms, level):
        self.number = number
        self.members = members
        self.terms = terms
        self.stakes = {member.key: int.from_bytes(member.stake_bytes) for member in members}
        self.total = sum(self.stakes.values())
        self.is_bft = terms.rule == "ray-bft"
        self.faulty, self.finalize, self.proof, self.approval = _shares(self.is_bft, terms.max_faulty)
        self.level = level

    def recovers(self, keys):
        """Whether these are enough to tell a recovering validator how far the chain is."""
        return self.above(self.finalize, keys) if self.is_bft else 2 * self.stake(keys) >= self.total

    def stake(self, keys):
        return sum(self.stakes.get(key, 0) for key in set(keys))

    def above(self, share, keys):
        return self.stake(keys) * share.denominator > self.total * share.numerator

    def signed(self, share, signatures, text):
        return self.above(share, [one.key for one in signatures if one.value == sign(one.key, text)])


def run_shows(counted, draws, share, level):
    return 0 < counted <= draws <= RUN_DRAWS and bdtrc(counted - 1, draws, float(share)) <= level


def _digest(*parts):
    return sha256(b"".join(parts)).digest()


def _number(number):
    return number.to_bytes(8)


def _sized(data):
    return _number(len(data)) + data


@lru_cache(maxsize=256)
def transaction_id(transaction):
    return sha256(transaction).digest()


def ids_of(block):
    pruned = block.pruned_ids
    return [pruned[at : at + 32] for at in range(0, len(pruned), 32)] or [
        transaction_id(transaction) for transaction in block.transactions
    ]


def merkle_root(leaves):
    if len(leaves) <= 1:
        return leaves[0] if leaves else ZERO
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return _digest(b"\1", merkle_root(leaves[:half]), merkle_root(leaves[half:]))


def _root_by_path(leaf, index, count, path):
    if count == 1 or not path:
        return leaf if count == 1 and not path else b""
    half = 1 << (count - 1).bit_length() - 1
    if index < half:
        return _digest(b"\1", _root_by_path(leaf, index, half, path[:-1]), path[-1])
    return _digest(b"\1", path[-1], _root_by_path(leaf, index - half, count - half, path[:-1]))


def _set_digest(members, terms):
    seats = (
        one.key
        + _sized(one.stake_bytes)
        + _digest(_sized(one.name.encode()), _sized(one.address.encode()), _sized(one.certificate))
        for one in members
    )
    if terms is None:
        return _digest(b"snowray set 2\0", *seats)
    numbers = (terms.faulty_numerator, terms.faulty_denominator, terms.centibits, terms.sampling)
    limits = (terms.slot_ms, terms.block_bytes, terms.block_transactions)
    return _digest(b"snowray set 3\0", _sized(terms.rule.encode()), *map(_number, numbers + limits), *seats)


def _header_hash(chain, head, count, *digests):
    """`head` is a block or a header."""
    label, time = (b"2", b"") if head.time is None else (b"3", _number(head.time))
    place = (chain, _number(head.height), head.parent, head.proposer, head.history)
    return _digest(b"snowray block %s\0" % label, *place, _number(count), *digests, time)


def block_hash(chain, block):
    ids, change = ids_of(block), block.change
    lists = (change.approvals if change else (), block.handover)
    return _header_hash(
        chain,
        block,
        len(ids),
        merkle_root(ids),
        _set_digest(change.members, change.terms) if change else ZERO,
        _digest(*(_sized(b"".join(one.key + one.value for one in some)) for some in lists)),
    )


def proposal_text(hash):
    return b"snowray block 2\0" + hash


def final_text(chain, set_number, height, hash):
    return b"snowray final 2\0" + chain + _number(set_number) + _number(height) + hash


def change_text(chain, replaces, members, terms):
    return b"snowray change 2\0" + chain + _number(replaces) + _set_digest(members, terms)


def is_signed_by(share, chain, seats, seal):
    text = final_text(chain, seats.number, seal.height, seal.block)
    return seal.set_number == seats.number and seats.signed(share, seal.signatures, text)


def anchor_proves(chain, seats, anchor, height, hash):
    seal, header = anchor.seal, anchor.header
    if not is_signed_by(seats.proof, chain, seats, seal):
        return False
    if header is None:
        return (seal.height, seal.block) == (height, hash)
    sealed = _header_hash(chain, header, header.count, header.root, header.next_set, header.witnesses)
    return (
        (seal.height, seal.block) == (header.height, sealed)
        and height < header.height
        and _root_by_path(hash, height - 1, header.height - 1, anchor.path) == header.history
    )


class Chain:
    """The blocks decided so far, and the set in force at each height."""

    def __init__(self, id, genesis, seats_of):
        self.id = id
        self.blocks = []
        self.hashes = []
        self.places = {}
        self._seats = [genesis]
        self._seats_of = seats_of

    def __len__(self):
        return len(self.hashes)

    def seats(self, height):
        return self._seats[height - 1]

    def parent(self, height):
        return self.hashes[height - 2] if height > 1 else self.id

    def parent_time(self, height):
        return (self.blocks[height - 2].time or 0) if height > 1 else 0

    def append(self, block, hash):
        self.blocks.append(block)
        self.hashes.append(hash)
        self.places.update((id, (block.height, index)) for index, id in enumerate(ids_of(block)))
        seats = self._seats[-1]
        self._seats.append(self._seats_of(seats.number + 1, block.change.members) if block.change else seats)

    def problem(self, block, hash):
        """What is wrong with a block, at a height up to the first undecided one, or None."""
        height, seats, ids = block.height, self.seats(block.height), ids_of(block)
        if block.proposer not in seats.stakes or block.signature != sign(block.proposer, proposal_text(hash)):
            return "is not signed by a member"
        terms = seats.terms
        if sum(map(len, block.transactions)) > terms.block_bytes or len(ids) > terms.block_transactions:
            return "is too large"
        if (block.time or 0) <= self.parent_time(height) if seats.is_bft else block.time is not None:
            return "has a time that it may not have"
        if block.parent != self.parent(height) or block.history != merkle_root(self.hashes[: height - 1]):
            return "does not follow the chain"
        if block.pruned_ids and block.transactions:
            return "has transactions that its hash does not cover"
        if len(set(ids)) < len(ids) or any(self.places.get(id, (height,))[0] < height for id in ids):
            return "repeats a transaction"
        if any(transaction.startswith(REFUSED) for transaction in block.transactions):
            return "has a transaction that the application refuses"
        if change := block.change:
            text = change_text(self.id, seats.number, change.members, change.terms)
            if not seats.signed(seats.approval, change.approvals, text) or change.replaces != seats.number:
                return "has a change that its set did not approve"
        if height > 1 and (old := self.seats(height - 1)) is not seats:
            text = final_text(self.id, old.number, height - 1, block.parent)
            if not old.signed(old.proof, block.handover, text):
                return "lacks the old set's seal"
        return None
