"""An audit's inputs, and the figures that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from snowray.audit.config.effective import Config
from snowray.audit.model import outages
from snowray.audit.model.chain import ChainModel, steering_weight
from snowray.audit.model.roster import Roster
from snowray.audit.model.timing import TimeLimit, Wait, check_round_trip, snowflake_wait
from snowray.audit.model.tipping import can_be_overturned, log_tipped_finality
from snowray.audit.model.turning import log_turn_chance
from snowray.errors import InputError
from snowray.finality.async_certificate import AsyncCertificate, certify_async
from snowray.finality.parameters import DEFAULT_BITS, DEFAULT_MAX_FAULTY, check_share
from snowray.finality.stakes import as_shares, distinct_peers, lying_weight
from snowray.inputs.outages import Outage, worst_outage

NOTABLE_RISK = 1e-6
"""The stock parameters reach 2.5e-8 at a steered split with 20% lying. Above this is clearly worse."""
EASY_FORK = 1e-4
"""A steered indicator above this fails any audit. The splitter forks 100 trials from about ten times it."""
EASY_TURN = 1e-3
"""The same for heavy validators that turn. That indicator is itself near the share of trials that fork."""
EASY_TIP = 1e-3
"""The same for a split that liars can tip. With polls of four draws, trials fork at a few times this."""


@dataclass(frozen=True)
class Needs:
    """What the user demands. The risk binds with `max_faulty` lying, at an even or a `steered` split.

    With neither of those, it binds only while nobody lies.
    """

    risk: float
    max_faulty: float | Fraction | None = None
    survive: Sequence[str] = ()
    steered: bool = False
    time_limit: TimeLimit | None = None

    def __post_init__(self) -> None:
        if not 0 < self.risk < 1:
            raise InputError(f"risk must be above 0 and below 1, not {self.risk:g}")
        if self.max_faulty is not None:
            check_share("max-faulty", self.max_faulty, below=1)

    @property
    def liars(self) -> float | Fraction:
        """The lying share that figures are shown for."""
        if isinstance(self.max_faulty, Fraction):
            return self.max_faulty
        return DEFAULT_MAX_FAULTY if self.max_faulty is None else float(self.max_faulty)

    def tied_weight(self, roster: Roster, outage: Outage) -> int:
        """The weight that is left to break a tie: without the outage, or without the liars if they are more.

        Liars who tell each validator what it already prefers help to turn nobody, as if they were offline.
        """
        return max(0, roster.online - max(outage.weight, roster.able_to_lie(self.liars)))

    def are_met_by(self, chain: ChainModel) -> bool:
        """Whether the indicator is within the risk, wherever that binds."""
        lying = lying_weight(chain.total, self.liars) if self.steered or self.max_faulty else 0
        return chain.is_within(self.risk, steering_weight(chain.total, lying) if self.steered else lying)

    def forks_easily(self, chain: ChainModel, roster: Roster) -> bool:
        lying = roster.able_to_lie(self.liars)
        is_likely = chain.log_steered_finality(lying) > math.log(max(self.risk, EASY_FORK))
        return is_likely and can_be_overturned(chain, lying)

    def tips_easily(self, chain: ChainModel, roster: Roster) -> bool:
        lying = roster.able_to_lie(self.liars)
        is_likely = log_tipped_finality(chain, lying) > math.log(max(self.risk, EASY_TIP))
        return is_likely and can_be_overturned(chain, lying)

    def turns_easily(self, chain: ChainModel, roster: Roster) -> bool:
        limit = max(self.risk, EASY_TURN)
        return log_turn_chance(chain, roster, self.liars, limit) > math.log(limit)


@dataclass(frozen=True)
class Assessment:
    configs: Sequence[Config]
    roster: Roster
    needs: Needs
    what_if: Sequence[str] = ()
    round_trip_ms: float | None = None
    failures: Sequence[str] = ()
    """What health replies say is wrong with the chain, other than who is disconnected."""

    def __post_init__(self) -> None:
        check_round_trip(self.round_trip_ms)
        # A mistyped outage or change is an error even where no figure would use it.
        _ = self.outage, self.what_if and self.roster.reweighted(self.what_if).total

    @property
    def uses_stakes(self) -> bool:
        return any(config.sybil_protection for config in self.configs)

    @property
    def all_defaults(self) -> bool:
        return all(config.all_defaults and config.valid for config in self.configs)

    def chain_of(self, config: Config) -> ChainModel | None:
        """None if a node would not start with this config, or would not draw its polls by stake."""
        return ChainModel.of(config, self.roster.total) if config.valid and config.sybil_protection else None

    @cached_property
    def chains(self) -> dict[ChainModel, list[Config]]:
        """Each distinct way in which the valid configs run, in the order given."""
        chains: dict[ChainModel, list[Config]] = {}
        for config in self.configs:
            if chain := self.chain_of(config):
                chains.setdefault(chain, []).append(config)
        return chains

    @property
    def chain(self) -> ChainModel | None:
        """The one that outages are planned for: that of the first valid config."""
        return next(iter(self.chains), None)

    @cached_property
    def outage(self) -> Outage:
        return worst_outage(self.roster.found, self.needs.survive)

    @property
    def online_in_outage(self) -> int:
        return self.roster.online - self.outage.weight

    @cached_property
    def tied_weight(self) -> int:
        return self.needs.tied_weight(self.roster, self.outage)

    @property
    def lying(self) -> int:
        return lying_weight(self.roster.total, self.needs.liars)

    @cached_property
    def _other_rosters(self) -> dict[str, Roster]:
        return outages.other_weights(self.roster, self.what_if)

    def changes(self, chain: ChainModel) -> list[outages.WhatIf]:
        """How this chain would run after `what_if`, or after some examples if there is none."""
        others = self._other_rosters.items()
        return [outages.WhatIf(name, other, replace(chain, total=other.total)) for name, other in others]

    def wait(self, config: Config, online: int) -> Wait | None:
        """None without a round trip, or if the config has no chain."""
        if self.round_trip_ms is None or not (chain := self.chain_of(config)):
            return None
        return snowflake_wait(chain, online, config.numbers["concurrentRepolls"], self.round_trip_ms)

    def peers(self, draws: int) -> float:
        """Distinct validators in so many draws with replacement."""
        return distinct_peers(as_shares(self.roster.stakes), draws)

    @cached_property
    def async_certificate(self) -> AsyncCertificate | None:
        if self.needs.liars >= 0.5 or not self.uses_stakes:
            return None
        return certify_async(len(self.roster.staked), self.needs.liars, DEFAULT_BITS)

    def least_evidence(self) -> ChainModel:
        """The chain that is likeliest to finalize at a split. Where that ties, the one with fewest votes."""

        def evidence(chain: ChainModel) -> tuple[float, int]:
            votes = chain.parameters.alpha_confidence * chain.parameters.beta
            return -chain.log_split_finality(self.lying), votes

        return min(self.chains, key=evidence)
