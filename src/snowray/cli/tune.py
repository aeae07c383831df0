"""`snowray tune`: the fastest avalanchego parameters that survive an outage within a risk."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.audit import DEFAULT_RISK, SURVIVE, NodeVersion, Risk, Steered, Validators, read_network
from snowray.cli.options import NO, OK, Json, Page, Subnet, check_page, show
from snowray.errors import InputError
from snowray.finality.parameters import DEFAULT_MAX_FAULTY


def tune(
    config: Annotated[
        list[Path] | None, Parameter(help="One node's configs, whose other keys are kept.")
    ] = None,
    *,
    validators: Validators,
    survive: Annotated[list[str], Parameter(help=SURVIVE)],
    subnet: Subnet = None,
    max_faulty: Annotated[float, Parameter(help="The share of stake that may lie.")] = DEFAULT_MAX_FAULTY,
    risk: Risk = DEFAULT_RISK,
    steered: Steered = False,
    max_k: Annotated[int, Parameter(help="The largest sample size to consider.")] = 100,
    stay_healthy: Annotated[bool, Parameter(help="Nodes must also report healthy in the outage.")] = False,
    node_version: NodeVersion = None,
    output: Annotated[
        Path | None, Parameter(name=("--out", "--output"), help="Write the new config here.")
    ] = None,
    force: Annotated[bool, Parameter(help="Replace the output file if it exists.")] = False,
    report: Page = None,
    json: Json = False,
) -> int:
    """Find the avalanchego config with the fewest expected polls that survives an outage within a risk.

    Exits 1 if there is none, and says what would help.
    """
    from snowray.audit.config.edits import check_output, with_parameters, write_edit
    from snowray.audit.config.effective import read_configs
    from snowray.audit.config.releases import parse_release
    from snowray.audit.model.assessment import Assessment, Needs
    from snowray.audit.tune.report import describe, describe_refusal
    from snowray.audit.tune.tuning import Tuning

    check_page(report)
    if output:
        check_output(output, force=force)
    needs = Needs(risk, max_faulty, survive, steered)
    old, *others = read_configs(config or [], parse_release(node_version), subnet)
    if others:
        raise InputError(f"these are the configs of {len(others) + 1} nodes, and tune takes those of one")
    network, notes = read_network(validators, subnet)
    tuning = Tuning(network, needs, max_k, stay_healthy)
    if tuning.best is None:
        show(*describe_refusal(tuning, notes), json=json, page=report)
        return NO
    edit = with_parameters(old, tuning.best.parameters.numbers)
    for problem in edit.config.problems:
        if problem.fatal:
            raise InputError(f"a value that tune keeps is invalid. {problem.message} {problem.action}")
    described = describe(tuning, old, edit, Assessment([edit.config], network, needs, notes=notes), output)
    if output:
        write_edit(edit, output, [*(config or []), Path(validators)], force=force)
    show(*described, json=json, page=report)
    return OK
