"""A disk in memory. The slow oracle of the node's store."""

from snowray.protocol.chain.digests import pruned
from snowray.protocol.storage import LostBlockError


class MemoryStorage:
    def __init__(self, chain, *, recovering=False):
        self.chain = chain
        self.final = []
        self.places = {}
        self.seals = {}
        self.pruned_below = 1
        self.lost = set()
        self._undecided = None
        self._recovering = recovering

    def save(self, save):
        for final in save.final:
            height = final.hashed.block.height
            if height != len(self.final) + 1 or any(id in self.places for id in final.hashed.ids):
                raise AssertionError(f"block {height} is out of order, or repeats a transaction")
            self.final.append(final)
            self.places.update({id: (height, place) for place, id in enumerate(final.hashed.ids)})
        for hashed in save.mended:
            height = hashed.block.height
            self.final[height - 1] = self.final[height - 1]._replace(hashed=hashed)
            self.lost -= {height}
        if save.undecided is not None:
            self._undecided = save.undecided
        self.seals.update({seal.set_number: seal for seal in save.seals})
        self._recovering &= not save.recovered

    def tip(self):
        return (len(self.final), self.final[-1].hashed.hash) if self.final else (0, self.chain)

    def hashes(self, first, limit):
        return [final.hashed.hash for final in self.final[first - 1 : first - 1 + limit]]

    def block(self, height):
        if height in self.lost:
            raise LostBlockError(height)
        hashed = self.final[height - 1].hashed
        return pruned(hashed) if height < self.pruned_below else hashed.block

    def subtrees(self, height):
        return self.final[height - 1].subtrees

    def locate(self, ids):
        return {id: self.places[id] for id in ids if id in self.places}

    def changes(self):
        return [final.hashed.block.height for final in self.final if final.hashed.block.change]

    def seal(self, set_number):
        return self.seals.get(set_number)

    def undecided(self):
        return self._undecided

    def recovering(self):
        return self._recovering


class MemoryArchive:
    """The holes of a `MemoryStorage`, found afresh each time."""

    def __init__(self, storage):
        self._storage = storage

    def _all(self):
        kept = [final.hashed.block for final in self._storage.final[self._storage.pruned_below - 1 :]]
        return sorted(self._storage.lost.union(block.height for block in kept if block.pruned_ids))

    @property
    def missing(self):
        return len(self._all())

    @property
    def last_hole(self):
        return max(self._all(), default=0)

    def holes(self, first, span):
        later = [height for height in self._all() if height >= first]
        return [height for height in later if height < later[0] + span]

    def is_lost(self, height):
        return height in self._storage.lost
