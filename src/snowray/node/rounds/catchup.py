"""What peers report as final, and whom to ask for a block that we lack."""

from collections import defaultdict
from collections.abc import Mapping

from snowray.node.rounds.committee import Committee
from snowray.node.rounds.messages import Finals

_RETRY_TICKS = 3


def by_block(blocks: Mapping[int, bytes | None]) -> dict[bytes, set[int]]:
    """The validators behind each block."""
    behind: dict[bytes, set[int]] = defaultdict(set)
    for validator, block in blocks.items():
        if block is not None:
            behind[block].add(validator)
    return behind


class Reports:
    """The last useful run of final hashes from each peer.

    A peer that has a block final has its ancestors final, and lists them. So every height is confirmed
    by itself, from the lowest up, and no block waits in memory for a descendant.
    """

    def __init__(self, committee: Committee) -> None:
        self._committee = committee
        self._runs: dict[int, Finals] = {}

    def add(self, peer: int, run: Finals, height: int) -> None:
        if 0 <= height - run.height < len(run.hashes):
            self._runs[peer] = run

    def at(self, height: int) -> dict[int, bytes]:
        return {
            peer: run.hashes[height - run.height]
            for peer, run in self._runs.items()
            if 0 <= height - run.height < len(run.hashes)
        }

    def confirmed(self, height: int) -> tuple[bytes, set[int]] | None:
        """The block that an honest validator must have reported, and all who did (step 9)."""
        for block, reporters in by_block(self.at(height)).items():
            if self._committee.includes_honest(reporters):
                return block, reporters
        return None


class Fetcher:
    """Asks one peer at a time for a block, and the next if it has not come in a few ticks."""

    def __init__(self) -> None:
        self._ticks = 0
        self._asked: dict[bytes, int] = {}
        self._last_asked: dict[int, int] = {}
        self._requests = 0

    def tick(self) -> None:
        self._ticks += 1
        self._asked = {block: at for block, at in self._asked.items() if self._ticks - at < _RETRY_TICKS}

    def source(self, block: bytes, peers: set[int]) -> int | None:
        """The peer that was asked least recently, or None while a request is still out."""
        if block in self._asked:
            return None
        peer = min(sorted(peers), key=lambda peer: self._last_asked.get(peer, 0))
        self._requests += 1
        self._asked[block], self._last_asked[peer] = self._ticks, self._requests
        return peer
