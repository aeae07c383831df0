"""`snowray tune`: the fastest avalanchego parameters that survive an outage within a risk."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.audit.model.defaults import (
    DEFAULT_MAX_K,
    DEFAULT_MAX_REPOLLS,
    DEFAULT_MAX_TIE_POLLS,
    DEFAULT_RISK,
)
from snowray.cli.audit import MaxFinality, NodeVersion, Risk, RoundTrip
from snowray.cli.options import NO, OK, SURVIVE_HELP, Json, Page, Share, Subnet, check_page, show
from snowray.cli.validators import DEFAULT_VALIDATOR_FLAGS, ValidatorFlags, Validators
from snowray.finality.parameters import DEFAULT_MAX_FAULTY


def tune(
    config: Annotated[
        list[Path] | None,
        Parameter(help="One node's configs, whose other keys are kept, and health replies."),
    ] = None,
    *,
    validators: Validators,
    survive: Annotated[list[str], Parameter(help=SURVIVE_HELP)],
    subnet: Subnet = None,
    max_faulty: Annotated[
        Share, Parameter(help="The share of stake that may lie, as 0.2 or 1/3. Default: 0.2.")
    ] = None,
    risk: Risk = DEFAULT_RISK,
    steered: Annotated[
        bool,
        Parameter(
            negative="--no-steered",
            help="Hold the risk against liars who steer the split. Without it, they can fork the result.",
        ),
    ] = True,
    max_k: Annotated[int, Parameter(help="The largest sample size to consider.")] = DEFAULT_MAX_K,
    max_tie_polls: Annotated[
        float, Parameter(help="The most expected polls to break a tie between two blocks. inf for no limit.")
    ] = DEFAULT_MAX_TIE_POLLS,
    max_repolls: Annotated[
        int, Parameter(help="The largest concurrentRepolls. More is faster, and sends more messages.")
    ] = DEFAULT_MAX_REPOLLS,
    stay_healthy: Annotated[bool, Parameter(help="Nodes must also report healthy in the outage.")] = False,
    round_trip: RoundTrip = None,
    max_finality: MaxFinality = None,
    node_version: NodeVersion = None,
    output: Annotated[
        Path | None, Parameter(name=("--out", "--output"), help="Write the new config here.")
    ] = None,
    force: Annotated[bool, Parameter(help="Replace the output file if it exists.")] = False,
    report: Page = None,
    json: Json = False,
    columns: ValidatorFlags = DEFAULT_VALIDATOR_FLAGS,
) -> int:
    """Find the avalanchego config with the fewest expected polls that survives an outage within a risk.

    Exits 1 if there is none, and says what would help.
    """
    from snowray.audit.tune.run import tune_chain

    check_page(report)
    result = tune_chain(
        config or (),
        validators=validators,
        survive=survive,
        subnet=subnet,
        max_faulty=DEFAULT_MAX_FAULTY if max_faulty is None else max_faulty,
        risk=risk,
        steered=steered,
        max_k=max_k,
        max_tie_polls=max_tie_polls,
        max_repolls=max_repolls,
        stay_healthy=stay_healthy,
        round_trip=round_trip,
        max_finality=max_finality,
        node_version=node_version,
        out=output,
        force=force,
        **vars(columns),
    )
    show(result.report(), result, json=json, page=report)
    return OK if result.found else NO
