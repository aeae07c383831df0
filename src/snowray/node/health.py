"""Whether a node is healthy, why not, and the warnings that it logs about itself and its peers."""

import logging
from collections import Counter
from collections.abc import Callable, Collection

from snowray.node import clock
from snowray.node.peers.mesh import Mesh
from snowray.node.store.holes import Holes
from snowray.protocol.machine import Machine
from snowray.protocol.vitals import Vitals

# In microseconds.
HALT = 10_000_000
"""How long work can be pending with nothing final before the chain counts as halted."""
_REMIND = 300_000_000
_NAMES_SHOWN = 5

_log = logging.getLogger("snowray.node")


def is_halted(vitals: Vitals) -> bool:
    return vitals.waited is not None and vitals.waited > HALT


class Health:
    """Names and reasons are users' text, so each is quoted with its control characters escaped."""

    def __init__(self, machine: Machine, mesh: Mesh, holes: Holes) -> None:
        self._machine, self._mesh, self._holes = machine, mesh, holes
        self._warned_at: dict[object, int] = {}
        self._conflicts: Counter[bytes] = Counter()
        self._role: str | None = None
        self._had_holes = False
        self._fed_at = clock.now()
        """When it last had a source."""
        self._enough_at = clock.now()
        """When it last had links to enough stake, or needed none."""
        self._troubles: tuple[bool, ...] = ()

    def sources(self, vitals: Vitals) -> int:
        """The linked peers that share its history and can be expected to have new blocks."""
        return len(self._mesh.upstream() - vitals.differing.keys())

    def problem(self, vitals: Vitals) -> str | None:
        if vitals.forked:
            return self._describe_fork(vitals)
        if vitals.unfetched:
            return (
                f"this node has yet to fetch {vitals.unfetched:,} of the blocks from before the refounding. "
                "It needs a link to a node that has them all"
            )
        if vitals.role == "follower" and not self.sources(vitals):
            cause = self._describe_fork(vitals) if vitals.differing else "Check join, and the node there"
            return f"this follower has no source of blocks, so it may be behind. {cause}"
        if is_halted(vitals):
            return self._describe_halt(vitals)
        if vitals.role == "recovering" and not vitals.enough_stake:
            return f"this node cannot finish its recovery, and may be behind. {self._describe_stake(vitals)}"
        if self._is_cut_off(vitals):
            return f"this node cannot finalize, and may be behind. {self._describe_stake(vitals)}"
        return None

    def _is_cut_off(self, vitals: Vitals) -> bool:
        """Such a member has no work pending until a client comes, and cannot tell that the rest move on."""
        return vitals.role != "follower" and not vitals.enough_stake and clock.now() - self._enough_at > HALT

    def _names(self, keys: Collection[bytes]) -> str:
        names = sorted(map(self._mesh.name_of, keys))
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        return ", ".join(names[:_NAMES_SHOWN]) + more

    def _describe_fork(self, vitals: Vitals) -> str:
        height, peers = Counter(vitals.differing.values()).most_common(1)[0][0], vitals.differing
        names = self._names([peer for peer in peers if peers[peer] == height])
        return f"This node's history differs from that of {names}, from height {height} on"

    def _describe_halt(self, vitals: Vitals) -> str:
        view = f", in view {vitals.view}" if vitals.view else ""
        parts = [f"height {self._machine.height} is undecided after {(vitals.waited or 0) // 10**6} s{view}"]
        if vitals.behind:
            parts.append("Its peers have a final block there, which this node has not been able to take")
        elif vitals.role == "follower":
            parts.append("This node is a follower, so see /health on the validators")
        else:
            parts.append(self._describe_stake(vitals))
        if vitals.objection is not None:
            parts.append(f"It objects: {vitals.objection!r}")
        if refusers := self._machine.refusers():
            parts.append(
                f"A block that it accepts is refused by the validity function of {self._names(refusers)}"
            )
        if len(parts) == 2 and vitals.role != "follower" and vitals.enough_stake and not vitals.behind:
            heard = (
                ""
                if vitals.heard_stake is None
                else f", and last heard {vitals.heard_stake:.0%} of the stake"
            )
            parts.append(f"It objects to no block{heard}, so see the other validators' logs")
        return ". ".join(parts)

    def _describe_stake(self, vitals: Vitals) -> str:
        reach = f"Votes can reach this node from {vitals.linked_stake:.0%} of the stake, which is "
        if vitals.enough_stake:
            return reach + "enough"
        return reach + f"too little. None come from {self._names(vitals.absent)}"

    def warn(self, vitals: Vitals) -> None:
        """Log what is new, and repeat what lasts. Call it every second or so."""
        now = clock.now()
        self._note_role(vitals)
        self._warned_at = {topic: at for topic, at in self._warned_at.items() if now - at < _REMIND}
        if vitals.role != "follower" or self.sources(vitals):
            self._fed_at = now
        if vitals.role == "follower" or vitals.enough_stake:
            self._enough_at = now
        is_alone = now - self._fed_at > HALT or self._is_cut_off(vitals)
        troubles = (bool(vitals.forked), bool(vitals.unfetched), is_halted(vitals), is_alone)
        if troubles != self._troubles:
            # A new trouble must not wait for the reminder of the last one.
            self._troubles = troubles
            self._warned_at.pop("problem", None)
        if any(troubles):
            self._repeat("problem", HALT if is_halted(vitals) else _REMIND, lambda: str(self.problem(vitals)))
        for peer, height in vitals.differing.items():
            self._warn_of_difference(peer, height)
        for peer, count in vitals.conflicts.items():
            if count > self._conflicts[peer]:
                self._warn_of_conflict(peer, count)
        self._warn_of_holes()

    def _repeat(self, topic: object, pause: int, text: Callable[[], str]) -> bool:
        """Returns whether it logged."""
        now = clock.now()
        if is_due := topic not in self._warned_at or now - self._warned_at[topic] >= pause:
            self._warned_at[topic] = now
            _log.warning("%s", text())
        return is_due

    def _warn_of_difference(self, peer: bytes, height: int) -> None:
        text = "{} has another block at height {}, so its history differs, and it does not count as linked"
        self._repeat((peer, "differs"), _REMIND, lambda: text.format(self._mesh.name_of(peer), height))

    def _warn_of_conflict(self, peer: bytes, count: int) -> None:
        text = (
            f"{self._mesh.name_of(peer)} has cast conflicting votes, at {count:,} of the heights so far. "
            "It lies, runs in two places, or was restored without --recover"
        )
        if self._repeat((peer, "conflicts"), HALT, lambda: text):
            self._conflicts[peer] = count

    def _warn_of_holes(self) -> None:
        holes = self._holes
        if holes.missing and holes.is_counted:
            self._had_holes = True
            text = (
                f"this node lacks the transactions of {holes.missing:,} of its blocks, the last at height "
                f"{holes.last_hole}. It asks its peers for them, so link it to one that has not pruned them"
            )
            self._repeat("holes", _REMIND, lambda: text)
        elif self._had_holes and not holes.missing:
            self._had_holes = False
            _log.info("this node has all the blocks that it should keep again")

    def _note_role(self, vitals: Vitals) -> None:
        before, self._role = self._role, vitals.role
        if vitals.role == "recovering" != before:
            _log.info("recovering: it casts no votes for now")
        elif (before, vitals.role) == ("recovering", "validator"):
            _log.info("recovered: it votes again")
        elif before is None and vitals.restored:
            _log.info("its key is not in the set, so it follows. If the key gets a seat, it recovers first")
