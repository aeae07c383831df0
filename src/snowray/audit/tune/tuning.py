"""The best parameters for an operator's needs, their nearest rivals, and what helps if there are none."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from snowray.audit.model.assessment import Needs
from snowray.audit.model.chain import ChainModel, least
from snowray.audit.model.defaults import DEFAULT_MAX_REPOLLS, DEFAULT_MAX_TIE_POLLS
from snowray.audit.model.roster import Roster
from snowray.audit.model.timing import snowflake_wait
from snowray.audit.tune.search import Candidate, Goal, exists, fastest
from snowray.errors import InputError
from snowray.finality.parameters import MAX_BETA, check_count
from snowray.inputs.outages import Outage, worst_outage

SEARCH_MAX_K = 2000
_AMPLE = 1000
_MAX_ADDED = 1000
# A remedy suggests no more polls in flight than this.
_MOST_REPOLLS = 100
# A remedy is sized to reach this many expected polls, since one that barely avoids a stall helps nobody.
_USABLE_POLLS = 100


@dataclass(frozen=True)
class Option:
    """A change to the demand or to the validators, and the best parameters after it."""

    change: str
    candidate: Candidate


@dataclass(frozen=True)
class Tuning:
    roster: Roster
    needs: Needs
    max_k: int
    stay_healthy: bool = False
    max_tie_polls: float = DEFAULT_MAX_TIE_POLLS
    max_repolls: int = DEFAULT_MAX_REPOLLS

    def __post_init__(self) -> None:
        check_count("max-k", self.max_k, 1, SEARCH_MAX_K)
        check_count("max-repolls", self.max_repolls, 1, MAX_BETA)
        if not self.max_tie_polls >= 1:
            raise InputError(f"max-tie-polls must be at least 1, or inf for none, not {self.max_tie_polls:g}")

    @cached_property
    def outage(self) -> Outage:
        return worst_outage(self.roster.found, self.needs.survive)

    @cached_property
    def goal(self) -> Goal:
        online = self.roster.online - self.outage.weight
        return Goal(
            self.roster.total,
            online,
            self.needs.liars,
            self.needs.risk,
            self.stay_healthy,
            self.needs.steered,
            self.roster,
            self.needs.tied_weight(self.roster, self.outage),
            self.max_tie_polls if len(self.roster.staked) > 1 else math.inf,
            self.max_repolls,
            self.needs.time_limit,
        )

    @cached_property
    def best(self) -> Candidate | None:
        return self._best_for(self.goal)

    @cached_property
    def against_steering(self) -> Candidate | None:
        """The best that also holds if the liars steer the split."""
        return self._best_for(replace(self.goal, steered=True))

    @cached_property
    def with_longer_ties(self) -> tuple[float, Candidate] | None:
        """The least limit on ties that has a config, as a power of ten or infinity, and that config."""
        if not exists(replace(self.goal, max_tie_polls=math.inf), self.max_k):
            return None
        limits = [limit for power in range(1, 7) if (limit := 10.0**power) > self.max_tie_polls]
        found = ((limit, replace(self, max_tie_polls=limit).best) for limit in (*limits, math.inf))
        return next((limit, candidate) for limit, candidate in found if candidate)

    @cached_property
    def with_more_time(self) -> tuple[float, Candidate] | None:
        """Without the time limit: the best config's 99th percentile in the outage, and that config."""
        limit = self.needs.time_limit
        if not (limit and (candidate := self._best_for(replace(self.goal, time_limit=None)))):
            return None
        chain = ChainModel(candidate.parameters, self.goal.total)
        return snowflake_wait(
            chain, self.goal.online, candidate.repolls, limit.round_trip_ms
        ).p99_ms, candidate

    def _best_for(self, goal: Goal) -> Candidate | None:
        return fastest(goal, self.max_k)

    def _with_liars(self, share: float) -> "Tuning":
        return replace(self, needs=replace(self.needs, max_faulty=share))

    @property
    def _usable(self) -> bool:
        return exists(self.goal, self.max_k, _USABLE_POLLS)

    @cached_property
    def most_liars(self) -> tuple[float, Candidate] | None:
        """The largest lying share that has a config, rounded down to a thousandth, and that config."""
        share = (least(0, 999, lambda n: not exists(self._with_liars(n / 1000).goal, self.max_k)) - 1) / 1000
        candidate = self._with_liars(share).best if share >= 0 else None
        return (share, candidate) if candidate else None

    @cached_property
    def trade_offs(self) -> list[Option]:
        """Smaller and larger polls, staying healthy, and resisting a steered split. Each meets both needs."""
        if self.best is None:
            return []
        k = self.best.parameters.k
        limits = sorted({limit for limit in (3 * k // 4, k // 2, 20) if limit < k}, reverse=True)
        if self.max_k < SEARCH_MAX_K:
            limits.append(min(2 * self.max_k, SEARCH_MAX_K))
        rivals = [(f"--max-k {limit}", fastest(self.goal, limit)) for limit in limits]
        if not self.stay_healthy:
            rivals.append(("--stay-healthy", self._best_for(replace(self.goal, stay_healthy=True))))
        if not self.needs.steered:
            rivals.append(("--steered", self.against_steering))
        options = {self.best.parameters: Option("", self.best)}
        for change, candidate in rivals:
            if candidate:
                options.setdefault(candidate.parameters, Option(change, candidate))
        return [option for option in options.values() if option.change]

    @cached_property
    def remedies(self) -> list[Option]:
        """Single changes after which a config exists. Each is searched, not guessed."""
        tried = [*self._other_rosters(), *self._other_needs()]
        return [Option(change, candidate) for change, candidate in tried if candidate]

    def _other_rosters(self) -> Iterator[tuple[str, Candidate | None]]:
        roster = self.roster
        if roster.offline_validators:
            yield "Bring the offline stake back", replace(self, roster=roster.all_online()).best
        if roster.total < self.max_k:
            yield f"Multiply every weight by {_AMPLE:,}", replace(self, roster=roster.scaled(_AMPLE)).best
        stakes = roster.stakes
        if len(set(stakes)) > 1:
            yield "Rebalance to equal weights", replace(self, roster=roster.equalized(_AMPLE)).best

        def grown(count: int) -> "Tuning":
            return replace(self, roster=roster.joined(count, max(stakes)))

        if grown(_MAX_ADDED)._usable:
            count = least(1, _MAX_ADDED, lambda count: grown(count)._usable)
            yield f"Add {count} validator{'s' * (count > 1)} of weight {max(stakes):,}", grown(count).best

    def _other_needs(self) -> Iterator[tuple[str, Candidate | None]]:
        goal = self.goal
        if self.stay_healthy:
            yield "Drop --stay-healthy", self._best_for(replace(goal, stay_healthy=False))
        if self.with_longer_ties:
            most, slower = self.with_longer_ties
            yield f"Let a tie last longer: --max-tie-polls {most:.0f}", slower
        if self.with_more_time:
            ms, slower = self.with_more_time
            yield f"Allow more time: --max-finality {math.ceil(ms)}", slower
            if eager := self._best_for(replace(goal, max_repolls=_MOST_REPOLLS)):
                yield f"Allow more polls at once: --max-repolls {eager.repolls}", eager
        for k in (k for k in (200, 500, 1000, SEARCH_MAX_K) if k > self.max_k):
            if candidate := replace(self, max_k=k).best:
                yield f"Allow larger polls: --max-k {k}", candidate
                break

        if (liars := least(0, 99, lambda percent: not self._with_liars(percent / 100)._usable) - 1) >= 0:
            yield f"Assume fewer liars: --max-faulty {liars / 100:g}", self._with_liars(liars / 100).best

        def surviving(percent: int) -> "Tuning":
            return replace(self, needs=replace(self.needs, survive=[f"{percent}%"]))

        if (lost := least(0, 50, lambda percent: not surviving(percent)._usable) - 1) >= 0:
            yield f"Survive less: --survive {lost}%", surviving(lost).best
