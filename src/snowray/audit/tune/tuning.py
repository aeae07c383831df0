"""The best parameters for an operator's needs, their nearest rivals, and what helps if there are none."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from snowray.audit.model.assessment import Needs
from snowray.audit.model.chain import least
from snowray.audit.model.network import Group, Network
from snowray.audit.tune.search import Candidate, Goal, candidates, fastest
from snowray.finality.parameters import check_count
from snowray.inputs.validator_set import Validator

SEARCH_MAX_K = 2000
_AMPLE = 1000
_MAX_ADDED = 1000
# A remedy is sized to reach this many expected polls, since one that barely avoids a stall helps nobody.
_USABLE_POLLS = 100


@dataclass(frozen=True)
class Option:
    """A change to the demand or to the network, and the best parameters after it."""

    change: str
    candidate: Candidate


def _usable(candidate: Candidate | None) -> bool:
    return candidate is not None and candidate.expected_polls <= _USABLE_POLLS


@dataclass(frozen=True)
class Tuning:
    network: Network
    needs: Needs
    max_k: int
    stay_healthy: bool = False

    def __post_init__(self) -> None:
        check_count("max-k", self.max_k, 1, SEARCH_MAX_K)

    @cached_property
    def outage(self) -> Group:
        return self.network.worst_outage(self.needs.survive)

    @cached_property
    def goal(self) -> Goal:
        online = self.network.online - self.outage.weight
        return Goal(
            self.network.total,
            online,
            self.needs.liars,
            self.needs.risk,
            self.stay_healthy,
            self.needs.steered,
        )

    @cached_property
    def _found(self) -> list[Candidate]:
        return list(candidates(self.goal, range(1, self.max_k + 1)))

    @cached_property
    def best(self) -> Candidate | None:
        return fastest(self._found)

    @cached_property
    def against_steering(self) -> Candidate | None:
        """The best that also holds if the liars steer the split."""
        return self._best_for(replace(self.goal, steered=True))

    def _best_for(self, goal: Goal) -> Candidate | None:
        return fastest(candidates(goal, range(1, self.max_k + 1)))

    def trade_offs(self) -> list[Option]:
        """Smaller and larger polls, staying healthy, and resisting a steered split. Each meets both needs."""
        if self.best is None:
            return []
        k = self.best.parameters.k
        limits = sorted({limit for limit in (3 * k // 4, k // 2, 20) if limit < k}, reverse=True)
        rivals = [(f"--max-k {n}", fastest(c for c in self._found if c.parameters.k <= n)) for n in limits]
        larger = min(2 * self.max_k, SEARCH_MAX_K)
        more = candidates(self.goal, range(self.max_k + 1, larger + 1))
        rivals.append((f"--max-k {larger}", fastest([self.best, *more])))
        rivals.append(("--stay-healthy", self._best_for(replace(self.goal, stay_healthy=True))))
        rivals.append(("--steered", self.against_steering))
        options = {self.best: ""}
        for change, candidate in rivals:
            if candidate:
                options.setdefault(candidate, change)
        return [Option(change, candidate) for candidate, change in options.items() if change]

    def remedies(self) -> list[Option]:
        """Single changes after which a config exists. Each is searched, not guessed."""
        tried = [*self._other_networks(), *self._other_needs()]
        return [Option(change, candidate) for change, candidate in tried if candidate]

    def _other_networks(self) -> Iterator[tuple[str, Candidate | None]]:
        network = self.network
        if network.offline_validators:
            back = [Validator(v.id, v.stake, v.owner) for v in network.validators]
            yield "Bring the offline stake back", replace(self, network=Network(back)).best
        if network.total < self.max_k:
            yield f"Multiply every weight by {_AMPLE:,}", replace(self, network=network.scaled(_AMPLE)).best
        stakes = [validator.stake for validator in network.validators if validator.stake]
        if len(set(stakes)) > 1:
            yield "Rebalance to equal weights", replace(self, network=network.equalized(_AMPLE)).best

        def grown(count: int) -> Candidate | None:
            added = [Validator(f"(new {i})", max(stakes)) for i in range(count)]
            return replace(self, network=Network([*network.validators, *added], network.down)).best

        if _usable(grown(_MAX_ADDED)):
            count = least(1, _MAX_ADDED, lambda count: _usable(grown(count)))
            yield f"Add {count} validator{'s' * (count > 1)} of weight {max(stakes):,}", grown(count)

    def _other_needs(self) -> Iterator[tuple[str, Candidate | None]]:
        goal = self.goal
        if self.stay_healthy:
            yield "Drop --stay-healthy", self._best_for(replace(goal, stay_healthy=False))
        for k in (k for k in (200, 500, 1000, SEARCH_MAX_K) if k > self.max_k):
            if candidate := replace(self, max_k=k).best:
                yield f"Allow larger polls: --max-k {k}", candidate
                break

        def with_liars(percent: int) -> Candidate | None:
            return self._best_for(replace(goal, max_faulty=percent / 100))

        if (liars := least(0, 99, lambda percent: not _usable(with_liars(percent))) - 1) >= 0:
            yield f"Assume fewer liars: --max-faulty {liars / 100:g}", with_liars(liars)

        def surviving(percent: int) -> Candidate | None:
            return replace(self, needs=replace(self.needs, survive=[f"{percent}%"])).best

        if (lost := least(0, 50, lambda percent: not _usable(surviving(percent))) - 1) >= 0:
            yield f"Survive less: --survive {lost}%", surviving(lost)
