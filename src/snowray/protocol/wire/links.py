"""Whom a validator can reach. It keeps only the exceptions, so a large, healthy set costs nothing."""

from collections.abc import Iterable

from snowray.protocol.chain.committee import Committee


class Links:
    def __init__(self, me: bytes, committee: Committee, linked: Iterable[bytes]) -> None:
        self._me = me
        self.following: dict[bytes, None] = {}
        """Linked peers that have said that they cast no votes."""
        self.differing: dict[bytes, int] = {}
        """Linked peers whose final blocks are not ours, each with the first height that differs."""
        self.quiet: set[bytes] = set()
        """Linked members that let a turn pass without a word. Their turns are skipped until they speak."""
        self.arrivals: dict[bytes, int] = {}
        """When each peer last sent part of a block that is not whole yet."""
        self._weigh(committee, linked)

    def _weigh(self, committee: Committee, linked: Iterable[bytes]) -> None:
        keys = linked if isinstance(linked, set | frozenset) else set(linked)
        self._committee = committee
        self._down = committee.stakes.keys() - keys - {self._me}
        self.guests = dict.fromkeys(sorted(keys.difference(committee.stakes, [self._me])))
        """Linked peers that are not in the set: followers, and those who have left or will join."""
        self.silent = self._down | ({*self.following, *self.differing} & committee.stakes.keys())
        """The members from whom no vote can come."""
        self.silent_stake = committee.stake(self.silent)

    def change_set(self, committee: Committee) -> None:
        self.quiet.clear()
        self._weigh(committee, self.everyone())

    def __contains__(self, peer: bytes) -> bool:
        if peer in self._committee.stakes:
            return peer not in self._down and peer != self._me
        return peer in self.guests

    def members(self) -> list[bytes]:
        return [key for key in self._committee.keys if key not in self._down and key != self._me]

    def everyone(self) -> list[bytes]:
        return [*self.members(), *self.guests]

    def up(self, peer: bytes) -> None:
        if peer not in self._committee.stakes:
            self.guests[peer] = None
        self._down.discard(peer)
        self._reset(peer)

    def down(self, peer: bytes) -> None:
        if peer in self._committee.stakes:
            self._down.add(peer)
        self.guests.pop(peer, None)
        self._reset(peer)

    def _reset(self, peer: bytes) -> None:
        self.arrivals.pop(peer, None)
        self.quiet.discard(peer)
        self.differing.pop(peer, None)
        self.note_role(peer, following=False)

    def note_differing(self, peer: bytes, height: int) -> None:
        self.differing[peer] = height
        self._reweigh(peer)

    def note_role(self, peer: bytes, *, following: bool) -> None:
        if following and peer in self:
            self.following[peer] = None
        else:
            self.following.pop(peer, None)
        self._reweigh(peer)

    def _reweigh(self, peer: bytes) -> None:
        stake = self._committee.stakes.get(peer)
        silent = peer in self._down or peer in self.following or peer in self.differing
        if stake is not None and silent != (peer in self.silent):
            self.silent ^= {peer}
            self.silent_stake += stake if silent else -stake
