"""`snowray tune`, as a function."""

from fractions import Fraction
from pathlib import Path

from snowray.audit.config.edits import check_output, with_parameters, write_edit
from snowray.audit.config.effective import Config
from snowray.audit.model.assessment import Assessment, Needs
from snowray.audit.model.defaults import (
    DEFAULT_MAX_K,
    DEFAULT_MAX_REPOLLS,
    DEFAULT_MAX_TIE_POLLS,
    DEFAULT_RISK,
)
from snowray.audit.model.reading import Paths, Values, as_texts, read_files, roster_of
from snowray.audit.model.timing import time_limit
from snowray.audit.tune.result import TuneResult, refusal, success
from snowray.audit.tune.tuning import Tuning
from snowray.errors import InputError
from snowray.finality.parameters import DEFAULT_MAX_FAULTY
from snowray.inputs.validator_set import ValidatorSet
from snowray.inputs.validators import ValidatorSource, read_validators


def tune_chain(
    config: Paths = (),
    *,
    validators: ValidatorSource,
    survive: Values,
    subnet: str | None = None,
    max_faulty: float | Fraction = DEFAULT_MAX_FAULTY,
    risk: float = DEFAULT_RISK,
    steered: bool = True,
    max_k: int = DEFAULT_MAX_K,
    max_tie_polls: float = DEFAULT_MAX_TIE_POLLS,
    max_repolls: int = DEFAULT_MAX_REPOLLS,
    stay_healthy: bool = False,
    round_trip: float | None = None,
    max_finality: float | None = None,
    node_version: str | None = None,
    out: str | Path | None = None,
    force: bool = False,
    validator_list: str | None = None,
    stake_column: str | None = None,
    id_column: str | None = None,
    owner_column: str | None = None,
) -> TuneResult:
    """Find the avalanchego config with the fewest expected polls that survives an outage within a risk.

    `config` is one node's files, whose other keys are kept, and any health replies. The keywords are the
    flags of `snowray tune`, and `round_trip` and `max_finality` are in milliseconds. Nothing is written
    without `out`. Bad input raises `InputError`. If no config exists, the result's `found` is false.
    """
    output = None if out is None else Path(out)
    if output:
        check_output(output, force=force)
    needs = Needs(risk, max_faulty, as_texts(survive), steered, time_limit(max_finality, round_trip))
    if not needs.survive:
        raise InputError("survive needs an outage, such as 1 for the largest validator or 0 for none")
    configs, replies = read_files(config, node_version, subnet)
    old = _the_one(configs)
    found = read_validators(
        validators,
        subnet,
        validator_list=validator_list,
        stake_column=stake_column,
        id_column=id_column,
        owner_column=owner_column,
    )
    before = Assessment([old], roster_of(found, replies, subnet), needs, round_trip_ms=round_trip)
    tuning = Tuning(before.roster, needs, max_k, stay_healthy, max_tie_polls, max_repolls)
    if tuning.best is None:
        return refusal(tuning, before)
    edit = with_parameters(old, tuning.best.numbers)
    for problem in edit.config.problems:
        if problem.fatal:
            raise InputError(f"a value that tune keeps is invalid. {problem.message} {problem.action}")
    result = success(tuning, before, edit, output)
    if output:
        sources = [] if isinstance(validators, ValidatorSet) else as_texts(validators)
        write_edit(edit, output, [Path(given) for given in (*as_texts(config), *sources)], force=force)
    return result


def _the_one(configs: list[Config]) -> Config:
    old, *others = configs
    if others:
        raise InputError(f"these are the configs of {len(configs)} nodes, and tune takes those of one")
    if not old.sybil_protection:
        raise InputError(
            f"{old.name} turns sybil protection off, so the node ignores stakes and no parameters make it "
            "safe. Turn sybil protection on, and then tune."
        )
    return old
