"""One rule on one network: all that its trials depend on."""

from dataclasses import dataclass
from typing import get_args

from snowray.design.wan.cast import Cast
from snowray.design.wan.scenario import RuleName, WanScenario
from snowray.errors import InputError
from snowray.finality.async_certificate import certify_async
from snowray.finality.rules.base import RuleOptions
from snowray.finality.rules.snowflake import Snowflake
from snowray.finality.stakes import lying_weight
from snowray.protocol.chain.committee import CENSUS_LIMIT
from snowray.render.numbers import percent, percent_up

RAY_ASYNC, SNOWFLAKE = RULES = get_args(RuleName)


@dataclass(frozen=True)
class WanJob:
    rule: str
    options: RuleOptions
    scenario: WanScenario
    cast: Cast

    def check(self) -> None:
        if self.rule not in RULES:
            raise InputError(
                f"on a timed network the rule is ray-async or snowflake, not {self.rule!r}. "
                "snowray simulate plays the others, in lock step"
            )
        certify_async(len(self.cast.stakes), self.options.max_faulty, self.options.bits)
        if self.rule == SNOWFLAKE:
            self._check_snowflake(Snowflake.from_options(self.options))

    def _check_snowflake(self, rule: Snowflake) -> None:
        """avalanchego would refuse these, or never poll."""
        (_, beta), total = rule.exits[0], sum(self.cast.stakes)
        if self.scenario.concurrent_polls > beta:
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
    def lies(self) -> bool:
        return bool(self.cast.faulty) and self.adversary != "offline"

    @property
    def samples(self) -> bool:
        """Whether ray-async samples, as `init` would choose."""
        return self.scenario.sampling or len(self.cast.stakes) > CENSUS_LIMIT

    @property
    def dissent(self) -> float:
        """The share of draws that do not help from the start, at which estimators are warm."""
        cut = (fault.places for fault in self.cast.faults if fault.start == 0 and fault.end is None)
        unhelpful = self.cast.share({*self.cast.faulty, *self.cast.absent}.union(*cut))
        return 1 - (1 - unhelpful) * (1 - self.scenario.loss) ** 2

    @property
    def uncovered(self) -> str | None:
        """Why the certificate of ray-async does not cover this run."""
        cast, most = self.cast, self.options.max_faulty
        lying = sum(cast.stakes[place] for place in cast.faulty)
        if self.rule != RAY_ASYNC or not self.lies or lying <= lying_weight(sum(cast.stakes), most):
            return None
        return f"{percent_up(cast.share(cast.faulty))} of the stake lies, and max-faulty is {percent(most)}"
