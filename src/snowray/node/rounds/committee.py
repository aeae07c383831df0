"""The fixed validator set of a chain, and the orders in which its members propose and guide."""

from collections.abc import Iterable, Sequence
from hashlib import sha256, sha512

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from snowray.finality.certificate import Certificate
from snowray.finality.stakes import lying_weight

_ROUNDS_PER_GUIDE = 2


class Committee:
    """Validators are known by their place in `stakes` and `keys`."""

    def __init__(
        self, chain: bytes, stakes: Sequence[int], keys: Sequence[Ed25519PublicKey], certificate: Certificate
    ) -> None:
        if certificate.model != "any-delay" or not certificate.validators == len(stakes) == len(keys):
            raise ValueError("a committee needs an any-delay certificate for its own validators")
        self.chain = chain
        self.stakes = stakes
        self.keys = keys
        self.certificate = certificate
        self.total = sum(stakes)
        self.faulty_stake = lying_weight(self.total, certificate.max_faulty)

    def stake(self, validators: Iterable[int]) -> int:
        return sum(self.stakes[validator] for validator in validators)

    def includes_honest(self, validators: set[int]) -> bool:
        """Whether these have strictly more than max-faulty of the stake (step 9)."""
        return self.stake(validators) > self.faulty_stake

    def proposers(self, height: int) -> list[int]:
        """Every validator, in the order of their turns: drawn by stake, without replacement (step 8)."""
        left, stake_left, order = dict(enumerate(self.stakes)), self.total, []
        while left:
            ticket = int.from_bytes(sha512(self._seed(b"proposer", height, len(left))).digest()) % stake_left
            for validator, stake in left.items():
                ticket -= stake
                if ticket < 0:
                    order.append(validator)
                    break
            stake_left -= left.pop(order[-1])
        return order

    def guide(self, height: int, round: int) -> int:
        """Each validator guides for two rounds of a lap, in an order that every lap reshuffles (step 5)."""
        lap, place = divmod(round // _ROUNDS_PER_GUIDE, len(self.stakes))
        seed = self._seed(b"guide", height, lap)
        return sorted(range(len(self.stakes)), key=lambda v: sha256(seed + bytes([v])).digest())[place]

    def _seed(self, purpose: bytes, height: int, number: int) -> bytes:
        return purpose + self.chain + height.to_bytes(8) + number.to_bytes(8)
