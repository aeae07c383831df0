"""One rule on one network: all that its trials depend on."""

from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from snowray.design.wan.cast import Cast
from snowray.design.wan.scenario import RuleName, WanScenario
from snowray.errors import InputError
from snowray.finality.async_certificate import certify_async
from snowray.finality.bft_certificate import certify_bft
from snowray.finality.rules import RULES as LOCK_STEP_RULES
from snowray.finality.rules.base import RuleOptions
from snowray.finality.rules.snowflake import Snowflake
from snowray.finality.stakes import lying_weight
from snowray.protocol.agreement.ray_bft.listening import SPARE
from snowray.protocol.chain.committee import CENSUS_LIMIT
from snowray.render.numbers import percent, percent_up

RAY_BFT, RAY_ASYNC, SNOWFLAKE, TUNED = RULES = get_args(RuleName)
_MOST_FOLLOWED = 12_000_000
"""The pairs of a validator and one whom it follows. Each takes about 300 bytes."""


def rule_named(name: str) -> str:
    if (rule := str(name).lower()) in RULES:
        return rule
    pointer = f". snowray simulate plays {rule}, in lock step" if rule in LOCK_STEP_RULES else ""
    raise InputError(f"wan has no rule named {name!r}: choose from {', '.join(RULES)}{pointer}")


@dataclass(frozen=True)
class WanJob:
    rule: str
    options: RuleOptions
    scenario: WanScenario
    cast: Cast

    def check(self) -> None:
        count, options = len(self.cast.stakes), self.options
        if self.rule == RAY_BFT:
            self._check_memory(certify_bft(count, options.max_faulty, options.bits).finalize_share)
        else:
            certify_async(count, options.max_faulty, options.bits)
        if self.is_snowflake:
            self._check_snowflake(Snowflake.from_options(options))

    def _check_memory(self, quorum: float) -> None:
        stakes = self.cast.stakes
        enough = min(1.0, quorum + SPARE) * sum(stakes)
        followed = sum(stake < enough for stake in accumulate(sorted(stakes, reverse=True)))
        if not self.samples and followed * len(stakes) > _MOST_FOLLOWED:
            raise InputError(
                f"each of these {len(stakes):,} validators would follow {followed:,} others, which takes "
                "about 4 GB of memory or more to simulate. Give --sampling, or fewer validators"
            )

    def _check_snowflake(self, rule: Snowflake) -> None:
        """avalanchego would refuse these, or never poll."""
        (_, beta), total = rule.exits[0], sum(self.cast.stakes)
        if self.concurrent_polls > beta:
            raise InputError(
                f"concurrent-polls = {self.scenario.concurrent_polls} and beta = {beta} break "
                "concurrent-polls <= beta"
            )
        if not self.cast.is_count and total < rule.k:
            raise InputError(
                f"the weights add up to {total}, which is less than k = {rule.k}, so avalanchego would "
                "send no poll. Lower k, or multiply the weights"
            )

    @property
    def adversary(self) -> str:
        return self.scenario.adversary or "offline"

    @property
    def is_snowflake(self) -> bool:
        return self.rule in (SNOWFLAKE, TUNED)

    @property
    def concurrent_polls(self) -> int:
        """avalanchego allows up to beta."""
        if self.rule == TUNED:
            return Snowflake.from_options(self.options).exits[0][1]
        return self.scenario.concurrent_polls

    @property
    def attacks(self) -> bool:
        """Whether some faulty validators stay linked."""
        return bool(self.cast.faulty) and self.adversary != "offline"

    @property
    def lies(self) -> bool:
        return self.attacks and self.adversary != "silent"

    @property
    def samples(self) -> bool:
        """Whether the chain's terms allow samples. ray-async needs them in a large set."""
        is_large = len(self.cast.stakes) > CENSUS_LIMIT
        if self.rule == RAY_BFT:
            return self.scenario.sampling and is_large
        return self.scenario.sampling or is_large

    @property
    def dissent(self) -> float:
        """The share of votes that do not help from the start, at which estimators are warm.

        Under ray-bft it is a share of the linked stake, and a vote that is followed needs no question.
        """
        cast, kept = self.cast, 1 - self.scenario.loss
        cut = (fault.places for fault in cast.faults if fault.start == 0 and fault.end is None)
        unlinked = {*cast.absent, *(() if self.attacks else cast.faulty)}.union(*cut)
        helpful = 1 - cast.share(unlinked.union(cast.faulty))
        if self.rule != RAY_BFT:
            return 1 - helpful * kept**2
        return 1 - (helpful and helpful / (1 - cast.share(unlinked))) * kept ** (1 + self.samples)

    @property
    def uncovered(self) -> str | None:
        """Why the rule's certificate does not cover this run."""
        cast, most = self.cast, self.options.max_faulty
        lying = sum(cast.stakes[place] for place in cast.faulty)
        if self.is_snowflake or not self.lies or lying <= lying_weight(sum(cast.stakes), most):
            return None
        return f"{percent_up(cast.share(cast.faulty))} of the stake lies, and max-faulty is {percent(most)}"
