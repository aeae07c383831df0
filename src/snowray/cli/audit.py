"""`snowray audit`: why a stock avalanchego chain stalls, what may go offline, and how safe it is."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from snowray.cli.options import NO, OK, Json, Page, Subnet, check_page, show

if TYPE_CHECKING:
    from snowray.audit.model.network import Network

DEFAULT_RISK = 1e-9
# A poll of a small total weight is nearly a census, which flatters safety. A count says nothing of weights.
_COUNT_WEIGHT = 1_000_000
SURVIVE = (
    "An outage to survive: a number of the largest validators (2), a share of stake (20%), or a "
    "validator's or owner's name. Repeatable."
)

Configs = Annotated[
    list[Path] | None, Parameter(help="Subnet configs and node configs. Default: the stock parameters.")
]
Validators = Annotated[
    str, Parameter(help="A node's reply or a table of weights, the URL of your node, or a count.")
]
NodeVersion = Annotated[
    str | None, Parameter(help="The avalanchego release that reads the configs. Default: the newest known.")
]
Risk = Annotated[float, Parameter(help="The most that the safety indicator may be.")]
Steered = Annotated[
    bool, Parameter(help="Hold the risk against liars who also steer the split, not only at an even one.")
]


def audit(
    config: Configs = None,
    *,
    validators: Validators,
    subnet: Subnet = None,
    down: Annotated[Sequence[str], Parameter(help="A validator or owner that is offline. Repeatable.")] = (),
    survive: Annotated[Sequence[str], Parameter(help=SURVIVE)] = (),
    max_faulty: Annotated[
        float | None, Parameter(help="Fail unless the risk holds with this share of stake lying.")
    ] = None,
    risk: Risk = DEFAULT_RISK,
    steered: Steered = False,
    what_if: Annotated[
        Sequence[str], Parameter(help="ID=WEIGHT: try adding or reweighting a validator. Repeatable.")
    ] = (),
    node_version: NodeVersion = None,
    report: Page = None,
    json: Json = False,
) -> int:
    """Check an avalanchego chain's configs and validators for stalls and unsafe parameters.

    Findings come first, worst first. Exits 1 on a serious one.
    """
    from snowray.audit.config.effective import read_configs
    from snowray.audit.config.releases import parse_release
    from snowray.audit.findings.checks import findings, is_serious
    from snowray.audit.findings.fields import fields
    from snowray.audit.findings.report import describe
    from snowray.audit.model.assessment import Assessment, Needs

    check_page(report)
    needs = Needs(risk, max_faulty, survive, steered)
    configs = read_configs(config or [], parse_release(node_version), subnet)
    network, notes = read_network(validators, subnet)
    assessment = Assessment(configs, network.with_down(down), needs, what_if, notes)
    found = findings(assessment)
    show(describe(assessment, found), fields(assessment, found) if json else None, json=json, page=report)
    return NO if is_serious(found) else OK


def read_network(validators: str, subnet: str | None) -> "tuple[Network, list[str]]":
    """The network, and what its reader assumed."""
    from snowray.audit.model.network import Network
    from snowray.inputs.validators import EqualValidators, read_validators

    found = read_validators(validators, subnet)
    network, notes = Network.of(found), list(found.notes)
    if isinstance(found.validators, EqualValidators):
        network = network.scaled(_COUNT_WEIGHT)
        notes.append(f"A count means a weight of {_COUNT_WEIGHT:,} each. Small weights give other figures.")
    return network, notes
