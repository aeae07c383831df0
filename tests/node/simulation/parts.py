"""Keys, committees and a disk for machines that run in memory."""

from functools import cache
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.node.genesis import live_certificate
from snowray.node.rounds.committee import Committee


@cache
def key(validator):
    return Ed25519PrivateKey.from_private_bytes(sha256(bytes([validator])).digest())


@cache
def _certificate(stakes):
    return live_certificate(stakes, 0.2, 128)


def committee_of(stakes, seed=0):
    keys = [key(validator).public_key() for validator in range(len(stakes))]
    return Committee(sha256(str(seed).encode()).digest(), stakes, keys, _certificate(tuple(stakes)))


def by_id(*transactions):
    return {sha256(transaction).digest(): transaction for transaction in transactions}


class Disk:
    """What survives a crash."""

    def __init__(self, chain):
        self.final = []
        self.places = {}
        self._chain = chain
        self._vote = None

    def save(self, vote, final):
        self._vote = vote or self._vote
        for hashed in final:
            self.final.append(hashed)
            self.places.update({id: (hashed.block.height, index) for index, id in enumerate(hashed.ids)})

    def tip(self):
        return len(self.final), self.final[-1].hash if self.final else self._chain

    def vote(self):
        return self._vote

    def hashes(self, first, limit):
        return [hashed.hash for hashed in self.final[first - 1 : first - 1 + limit]]

    def blocks(self, first):
        return (hashed.block for hashed in self.final[first - 1 :])

    def locate(self, ids):
        return {id: self.places[id] for id in ids if id in self.places}
