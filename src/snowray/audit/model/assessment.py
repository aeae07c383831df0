"""An audit's inputs, and the figures that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from snowray.audit.config.effective import Config
from snowray.audit.model import outages
from snowray.audit.model.chain import Chain, steering_weight
from snowray.audit.model.network import Group, Network
from snowray.errors import InputError
from snowray.finality.certificate import Certificate, NoCertificateError, certify
from snowray.finality.parameters import DEFAULT_MAX_FAULTY, check_share
from snowray.finality.stakes import as_shares, distinct_peers, lying_weight


@dataclass(frozen=True)
class Needs:
    """What the user demands. The risk binds with `max_faulty` lying, at an even or a `steered` split.

    With neither of those, it binds only while nobody lies.
    """

    risk: float
    max_faulty: float | None = None
    survive: Sequence[str] = ()
    steered: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.risk < 1:
            raise InputError(f"risk must be above 0 and below 1, not {self.risk:g}")
        if self.max_faulty is not None:
            check_share("max-faulty", self.max_faulty, below=1)

    @property
    def liars(self) -> float:
        """The lying share that figures are shown for."""
        return DEFAULT_MAX_FAULTY if self.max_faulty is None else self.max_faulty


@dataclass(frozen=True)
class Assessment:
    configs: Sequence[Config]
    network: Network
    needs: Needs
    what_if: Sequence[str] = ()
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        # A mistyped outage or change is an error even where no figure would use it.
        self.network.worst_outage(self.needs.survive)
        if self.what_if:
            self.network.reweighted(self.what_if)

    def meets_risk(self, chain: Chain) -> bool:
        needs = self.needs
        lying = lying_weight(chain.total, needs.liars if needs.steered else needs.max_faulty or 0)
        return chain.is_within(needs.risk, steering_weight(chain.total, lying) if needs.steered else lying)

    def chain_of(self, config: Config) -> Chain | None:
        """None if a node would not start with this config."""
        return Chain.of(config, self.network.total) if config.valid else None

    @cached_property
    def chains(self) -> dict[Chain, list[Config]]:
        """Each distinct way in which the valid configs run, in the order given."""
        chains: dict[Chain, list[Config]] = {}
        for config in self.configs:
            if chain := self.chain_of(config):
                chains.setdefault(chain, []).append(config)
        return chains

    @property
    def chain(self) -> Chain | None:
        """The one that outages are planned for: that of the first valid config."""
        return next(iter(self.chains), None)

    @cached_property
    def outage(self) -> Group:
        return self.network.worst_outage(self.needs.survive)

    @property
    def lying(self) -> int:
        return lying_weight(self.network.total, self.needs.liars)

    @cached_property
    def changes(self) -> list[outages.Change]:
        return outages.changes(self.chain, self.network, self.what_if) if self.chain else []

    @cached_property
    def stakes(self) -> list[int]:
        return [validator.stake for validator in self.network.validators if validator.stake]

    def peers(self, k: int) -> float:
        """Distinct validators in k draws with replacement. Without it there are slightly more."""
        return distinct_peers(as_shares(self.stakes), k)

    @cached_property
    def certificate(self) -> Certificate | None:
        try:
            return certify(self.stakes, max_faulty=self.needs.liars)
        except NoCertificateError:
            return None

    def least_evidence(self) -> Chain:
        """The chain that is likeliest to finalize at a split. Where that ties, the one with fewest votes."""

        def evidence(chain: Chain) -> tuple[float, int]:
            votes = chain.parameters.alpha_confidence * chain.parameters.beta
            return -chain.log_split_finality(self.lying), votes

        return min(self.chains, key=evidence)
