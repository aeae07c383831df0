"""A disk in memory. The slow oracle of the node's store."""

from snowray.protocol.chain.digests import pruned


class MemoryStorage:
    def __init__(self, chain, *, recovering=False):
        self.chain = chain
        self.final = []
        self.places = {}
        self.seals = {}
        self.pruned_below = 1
        self._undecided = None
        self._recovering = recovering

    def save(self, save):
        for final in save.final:
            height = final.hashed.block.height
            if height != len(self.final) + 1 or any(id in self.places for id in final.hashed.ids):
                raise AssertionError(f"block {height} is out of order, or repeats a transaction")
            self.final.append(final)
            self.places.update({id: (height, place) for place, id in enumerate(final.hashed.ids)})
        if save.undecided is not None:
            self._undecided = save.undecided
        self.seals.update({seal.set_number: seal for seal in save.seals})
        self._recovering &= not save.recovered

    def tip(self):
        return (len(self.final), self.final[-1].hashed.hash) if self.final else (0, self.chain)

    def hashes(self, first, limit):
        return [final.hashed.hash for final in self.final[first - 1 : first - 1 + limit]]

    def block(self, height):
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
