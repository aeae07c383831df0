"""Gathering the signatures that prove a block final. It starts after finality, so no receipt waits for it."""

from snowray.protocol.chain.committee import Committee, random_below
from snowray.protocol.chain.digests import final_text
from snowray.protocol.context import Context
from snowray.protocol.timers import Timer
from snowray.protocol.wire.messages import Anchor, Seal, SealRequest, Signature

_MOST_GATHERINGS = 16
_MOST_TRIES = 12


class _Gathering:
    def __init__(self, committee: Committee, height: int, block: bytes) -> None:
        self.committee = committee
        self.height = height
        self.block = block
        self.text = final_text(committee.terms.chain, committee.number, height, block)
        self.signatures: dict[bytes, Signature] = {}
        self.stake = 0
        self.tries = 0
        self.due = 0


class Sealer:
    def __init__(self, context: Context) -> None:
        self.sealed = False
        """Whether a seal has been completed since the machine last said so."""
        self._context = context
        self._partial: Seal | None = None
        """The last seal that more than max-faulty signed. Peers catch up by it, though it may be no proof."""
        self._gatherings: dict[int, _Gathering] = {}
        self._early: dict[bytes, int] = {}
        """Each peer's request for a height that we do not have final yet."""

    def want(self, height: int) -> None:
        """Work toward an anchor for this final block. A seal on the last block of its set proves them all."""
        chain = self._context.chain
        if not 1 <= height <= chain.tip or chain.anchor(height) is not None:
            return
        committee, target = chain.previous or chain.committee, height if chain.is_old else chain.tip
        if target in self._gatherings or committee.number != chain.set_number(height):
            return
        self._gather(committee, target)
        self.on_seal(self._own(target))

    def _gather(self, committee: Committee, height: int) -> None:
        if len(self._gatherings) >= _MOST_GATHERINGS:
            del self._gatherings[next(iter(self._gatherings))]
        self._gatherings[height] = _Gathering(committee, height, self._context.chain.hashes(height, 1)[0])

    def anchor_for_peer(self, height: int) -> Anchor | None:
        chain, partial = self._context.chain, self._partial
        is_ours = partial is not None and partial.set_number == chain.set_number(height)
        return chain.anchor(height) or (chain.anchor_by(partial, height) if is_ours else None)

    def _own(self, height: int) -> Seal:
        """Only ever for a block that we have as final."""
        context, chain = self._context, self._context.chain
        number, block = chain.set_number(height), chain.hashes(height, 1)[0]
        signature = Signature(context.me, context.crypto.sign(final_text(chain.id, number, height, block)))
        return Seal(number, height, block, (signature,))

    def on_request(self, peer: bytes, request: SealRequest) -> None:
        chain, height = self._context.chain, request.height
        if height > chain.tip:
            self._early[peer] = height
            return
        seal = chain.seal(chain.set_number(height))
        ends_a_set = seal is not None and seal.height == height and seal.set_number < chain.committee.number
        self._context.send(peer, seal if seal is not None and ends_a_set else self._own(height))
        if peer not in chain.committee.stakes and not ends_a_set:
            # A follower may have no link but ours, so we gather for it. It will ask again.
            if seal is not None and seal.height >= height:
                self._context.send(peer, seal)
            else:
                self.want(height)

    def _serves_a_follower(self, seal: Seal) -> bool:
        """Whether we are a follower, and this seal on a later block would prove one that we want."""
        chain = self._context.chain
        return (
            self._context.me not in chain.committee.stakes
            and seal.set_number == chain.committee.number
            and seal.height <= chain.tip
            and any(
                one.committee is chain.committee and one.height < seal.height
                for one in self._gatherings.values()
            )
            and chain.anchor(seal.height) is None
        )

    def on_seal(self, seal: Seal) -> None:
        """A signature is good from whoever brings it. One false one ends the work on a message."""
        if seal.height not in self._gatherings and self._serves_a_follower(seal):
            self._gather(self._context.chain.committee, seal.height)
        gathering = self._gatherings.get(seal.height)
        if gathering is None or seal.block != gathering.block:
            return
        committee = gathering.committee
        for signature in seal.signatures:
            if signature.key in gathering.signatures or signature.key not in committee.stakes:
                continue
            if not self._context.crypto.verify(signature.key, signature.value, gathering.text):
                return
            gathering.signatures[signature.key] = signature
            before, gathering.stake = gathering.stake, gathering.stake + committee.stakes[signature.key]
            is_proof = gathering.stake > committee.thresholds.proof
            if is_proof or committee.includes_honest(gathering.stake) != committee.includes_honest(before):
                signatures = tuple(gathering.signatures.values())
                self._partial, self.sealed = Seal(committee.number, seal.height, seal.block, signatures), True
                if is_proof:
                    self._context.chain.keep_seal(self._partial)
                    del self._gatherings[seal.height]
                    return

    def forget(self, peer: bytes) -> None:
        self._early.pop(peer, None)

    def advance(self, now: int) -> None:
        context, chain = self._context, self._context.chain
        if chain.previous is not None:
            self.want(chain.tip)
        for peer, height in list(self._early.items()):
            if height <= chain.tip:
                self.on_request(peer, SealRequest(self._early.pop(peer)))
        for height, gathering in list(self._gatherings.items()):
            if not context.timers.wait(Timer.SEAL, now, gathering.due):
                if gathering.tries >= _MOST_TRIES or chain.anchor(height) is not None:
                    del self._gatherings[height]
                    context.timers.set(Timer.AGAIN, now)
                else:
                    self._ask(now, gathering)

    def _ask(self, now: int, gathering: _Gathering) -> None:
        """At first only half as much again as is needed, from a random place in the set. Then everyone."""
        context, committee = self._context, gathering.committee
        peers = [peer for peer in context.links.everyone() if peer not in gathering.signatures]
        if not gathering.tries and peers:
            start, stake, chosen = random_below(len(peers), context.random_bits), gathering.stake, []
            for peer in peers[start:] + peers[:start]:
                if peer in committee.stakes and 2 * stake <= 3 * committee.thresholds.proof:
                    chosen.append(peer)
                    stake += committee.stakes[peer]
            peers = chosen if stake > committee.thresholds.proof else peers
        context.multicast(peers, SealRequest(gathering.height))
        gathering.due = now + min(context.gauge.patience << gathering.tries, context.slot)
        gathering.tries += 1
        context.timers.set(Timer.SEAL, gathering.due)
