"""What an observer sees of one trial: when each block was proposed, and when each validator had it final."""

from collections.abc import Iterable
from statistics import median_high

from snowray.design.wan.cast import Fault
from snowray.protocol.chain.digests import Hashed


class TrialRecord:
    """Times are in microseconds. Only honest validators are recorded, by their places."""

    def __init__(self, honest: Iterable[int]) -> None:
        self.proposed: dict[int, int] = {}
        """When each height's first block was made."""
        self.submitted: dict[int, int] = {}
        """When clients first handed in each height's transactions."""
        self.finals: dict[int, list[int]] = {place: [] for place in honest}
        """When each validator finalized each height."""
        self.chain: list[Hashed] = []
        """The first block to be final at each height."""
        self.forked = False
        self.stall: str | None = None
        """Why validators were left undecided, if any were."""
        self.heights = 0
        """How many the run tried to finalize."""
        self.gone: set[int] = set()
        """Validators in an outage that never ends, which are not waited for."""
        self.tips: dict[Fault, int] = {}
        """The highest final height at the end of each fault that the run outlasted."""
        self.begun: list[Fault] = []
        self.messages: list[int] = []
        self.bytes: list[int] = []

    def finalize(self, place: int, now: int, hashed: Hashed) -> None:
        times = self.finals[place]
        if len(times) == len(self.chain):
            self.chain.append(hashed)
        self.forked |= self.chain[len(times)].hash != hashed.hash
        times.append(now)

    def waits(self) -> list[int]:
        """From each height's proposal to each finality."""
        return self._since(self.proposed)

    def waits_from_submission(self) -> list[int]:
        """A liar needs no client's transactions, and may propose before they come."""
        return self._since(
            {at: min(time, self.submitted.get(at, time)) for at, time in self.proposed.items()}
        )

    def _since(self, starts: dict[int, int]) -> list[int]:
        return [time - starts[at] for times in self.finals.values() for at, time in enumerate(times, 1)]

    def timeline(self) -> list[int]:
        """When most validators had each height final, for as long as they did."""
        steps = []
        for height in range(1, len(self.chain) + 1):
            times = sorted(times[height - 1] for times in self.finals.values() if len(times) >= height)
            if len(times) <= (half := len(self._awaited()) // 2):
                break
            steps.append(times[half])
        return steps

    def undecided(self) -> int:
        """The pairs of a validator and a height that were never final."""
        return sum(self.heights - len(times) for times in self._awaited())

    def throughput(self) -> tuple[int, int] | None:
        """The final transactions, and the time until most validators had them. None if most never did."""
        ends = [times[-1] if len(times) == self.heights else 2**62 for times in self._awaited()]
        if (end := median_high(ends)) == 2**62:
            return None
        return sum(len(hashed.ids) for hashed in self.chain), end - self.proposed[1]

    def recovery(self, fault: Fault) -> int | None:
        """From the fault's end until every validator had a block that was not final anywhere by then.

        If the run had no such block left, it is until they all had its last. None if some never did.
        """
        if fault.end is None or fault not in self.tips:
            return None
        height = min(self.heights, self.tips[fault] + 1)
        if any(len(times) < height for times in self._awaited()):
            return None
        return max(0, max(times[height - 1] for times in self._awaited()) - fault.end)

    def _awaited(self) -> list[list[int]]:
        return [times for place, times in self.finals.items() if place not in self.gone]
