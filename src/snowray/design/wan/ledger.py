"""What simulated validators keep and compute, shared among them wherever it is the same for all."""

from collections.abc import Callable, Mapping, Sequence
from hashlib import sha512

from snowray.protocol.chain.digests import Hashed, hash_block
from snowray.protocol.chain.signing import Crypto
from snowray.protocol.storage import Final, Save, Undecided
from snowray.protocol.wire.messages import Block, Seal


class Library:
    """Every block of a run, hashed and indexed once. `on_block` hears of each as its proposer makes it."""

    def __init__(self, chain: bytes, on_block: Callable[[Hashed], None]) -> None:
        self.chain = chain
        self.places: dict[bytes, list[tuple[int, int, bytes]]] = {}
        """For a transaction's id: its height and index in each final block that has it, and that block."""
        self._on_block = on_block
        self._indexed: set[bytes] = set()
        # Blocks travel by reference, and each `Hashed` keeps its block alive, so no id is used again.
        self._hashed: dict[int, Hashed] = {}

    def hashed(self, block: Block) -> Hashed:
        if (found := self._hashed.get(id(block))) is None:
            found = self._hashed[id(block)] = hash_block(self.chain, block)
            self._on_block(found)
        return found

    def index(self, hashed: Hashed) -> None:
        if hashed.hash not in self._indexed:
            self._indexed.add(hashed.hash)
            for index, transaction in enumerate(hashed.ids):
                self.places.setdefault(transaction, []).append((hashed.block.height, index, hashed.hash))


class SharedCrypto(Crypto):
    """Signatures of the real size that cost one hash. The simulated liars forge none."""

    def __init__(self, key: bytes, library: Library) -> None:
        self.key = key
        self._library = library

    def sign(self, text: bytes) -> bytes:
        return sha512(self.key + text).digest()

    def verify(self, key: bytes, signature: bytes, text: bytes) -> bool:
        return signature == sha512(key + text).digest()

    def hash_block(self, chain: bytes, block: Block) -> Hashed:
        return self._library.hashed(block)


class Ledger:
    """One validator's `Storage`, in memory. It outlives the validator's restarts."""

    def __init__(self, library: Library) -> None:
        self.final: list[Final] = []
        self._library = library
        self._undecided: Undecided | None = None
        self._seals: dict[int, Seal] = {}

    def write(self, save: Save) -> None:
        for final in save.final:
            self._library.index(final.hashed)
        self.final += save.final
        self._seals.update((seal.set_number, seal) for seal in save.seals)
        if save.undecided is not None:
            self._undecided = save.undecided

    def tip(self) -> tuple[int, bytes]:
        return len(self.final), self.final[-1].hashed.hash if self.final else self._library.chain

    def hashes(self, first: int, limit: int) -> Sequence[bytes]:
        return [final.hashed.hash for final in self.final[first - 1 : first - 1 + limit]]

    def block(self, height: int) -> Block:
        return self.final[height - 1].hashed.block

    def subtrees(self, height: int) -> Sequence[bytes]:
        return self.final[height - 1].subtrees

    def locate(self, ids: Sequence[bytes]) -> Mapping[bytes, tuple[int, int]]:
        places, final = self._library.places, self.final
        if places.keys().isdisjoint(ids):
            return {}
        return {
            transaction: (height, index)
            for transaction in ids
            for height, index, block in places.get(transaction, ())
            if height <= len(final) and final[height - 1].hashed.hash == block
        }

    def changes(self) -> Sequence[int]:
        """A simulated chain keeps its validator set."""
        return ()

    def seal(self, set_number: int) -> Seal | None:
        return self._seals.get(set_number)

    def undecided(self) -> Undecided | None:
        return self._undecided

    def recovering(self) -> bool:
        return False
