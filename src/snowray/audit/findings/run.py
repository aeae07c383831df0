"""`snowray audit`, as a function."""

from fractions import Fraction

from snowray.audit.findings.result import AuditResult, judge
from snowray.audit.model.assessment import Assessment, Needs
from snowray.audit.model.defaults import DEFAULT_RISK
from snowray.audit.model.reading import Paths, Values, as_texts, read_files, roster_of
from snowray.audit.model.timing import time_limit
from snowray.inputs.validators import ValidatorSource, read_validators


def audit_chain(
    config: Paths = (),
    *,
    validators: ValidatorSource,
    subnet: str | None = None,
    down: Values = (),
    survive: Values = (),
    max_faulty: float | Fraction | None = None,
    risk: float = DEFAULT_RISK,
    steered: bool = False,
    what_if: Values = (),
    round_trip: float | None = None,
    max_finality: float | None = None,
    node_version: str | None = None,
    validator_list: str | None = None,
    stake_column: str | None = None,
    id_column: str | None = None,
    owner_column: str | None = None,
) -> AuditResult:
    """Check an avalanchego chain's configs and validators for stalls and unsafe parameters.

    `config` is one file or several: subnet configs, node configs and health replies. The keywords are the
    flags of `snowray audit`, and `round_trip` and `max_finality` are in milliseconds. Bad input raises
    `InputError`. A chain that fails does not raise: see `passed` and `findings` in the result.
    """
    needs = Needs(risk, max_faulty, as_texts(survive), steered, time_limit(max_finality, round_trip))
    configs, replies = read_files(config, node_version, subnet)
    found = read_validators(
        validators,
        subnet,
        validator_list=validator_list,
        stake_column=stake_column,
        id_column=id_column,
        owner_column=owner_column,
    )
    roster = roster_of(found, replies, subnet).with_down(as_texts(down))
    if not any(one.sybil_protection for one in configs):
        roster = roster.equalized(max(1, configs[0].sybil_weight))
    failures = [failure for reply in replies for failure in reply.failures(found, subnet)]
    return judge(Assessment(configs, roster, needs, as_texts(what_if), round_trip, failures))
