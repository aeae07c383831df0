"""`snowray audit`: why a stock avalanchego chain stalls, what may go offline, and how safe it is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.audit.model.defaults import DEFAULT_RISK
from snowray.cli.options import NO, OK, SURVIVE_HELP, Json, Page, Share, Subnet, check_page, show
from snowray.cli.validators import DEFAULT_VALIDATOR_FLAGS, ValidatorFlags, Validators

Configs = Annotated[
    list[Path] | None,
    Parameter(help="Subnet configs, node configs and health replies. Default: the stock parameters."),
]
NodeVersion = Annotated[
    str | None, Parameter(help="The avalanchego release that reads the configs. Default: the newest known.")
]
Risk = Annotated[float, Parameter(help="The most that the safety indicator may be.")]
RoundTrip = Annotated[
    float | None,
    Parameter(
        help="The round trip between validators, in milliseconds. Adds a model of the time to finality."
    ),
]
MaxFinality = Annotated[
    float | None,
    Parameter(
        help="The most milliseconds that 99% of blocks may take, in the outage too. Needs --round-trip."
    ),
]


def audit(
    config: Configs = None,
    *,
    validators: Validators,
    subnet: Subnet = None,
    down: Annotated[Sequence[str], Parameter(help="A validator or owner that is offline. Repeatable.")] = (),
    survive: Annotated[Sequence[str], Parameter(help=SURVIVE_HELP)] = (),
    max_faulty: Annotated[
        Share, Parameter(help="Fail unless the risk holds with this share of stake lying, as 0.2 or 1/3.")
    ] = None,
    risk: Risk = DEFAULT_RISK,
    steered: Annotated[
        bool, Parameter(help="Fail unless the risk also holds against liars who steer the split.")
    ] = False,
    what_if: Annotated[
        Sequence[str], Parameter(help="ID=WEIGHT: try adding or reweighting a validator. Repeatable.")
    ] = (),
    round_trip: RoundTrip = None,
    max_finality: MaxFinality = None,
    node_version: NodeVersion = None,
    report: Page = None,
    json: Json = False,
    columns: ValidatorFlags = DEFAULT_VALIDATOR_FLAGS,
) -> int:
    """Check an avalanchego chain's configs and validators for stalls and unsafe parameters.

    Findings come first, worst first. Exits 1 on a serious one.
    """
    from snowray.audit.findings.run import audit_chain

    check_page(report)
    result = audit_chain(
        config or (),
        validators=validators,
        subnet=subnet,
        down=down,
        survive=survive,
        max_faulty=max_faulty,
        risk=risk,
        steered=steered,
        what_if=what_if,
        round_trip=round_trip,
        max_finality=max_finality,
        node_version=node_version,
        **vars(columns),
    )
    show(result.report(), result, json=json, page=report)
    return OK if result.passed else NO
