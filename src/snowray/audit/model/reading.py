"""The files and flags that `audit` and `tune` share, read once into configs and a roster."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from snowray.audit.config.effective import Config, read_configs
from snowray.audit.config.releases import parse_release
from snowray.audit.model.roster import Roster
from snowray.errors import InputError
from snowray.inputs.health import MAX_BYTES, Health, read_health
from snowray.inputs.text import read_small
from snowray.inputs.validator_set import ValidatorSet

Paths = str | Path | Sequence[str | Path]
Values = str | float | Sequence[str | float]
"""What a repeatable flag takes in Python: one value, or several."""

MAX_VALIDATORS = 100_000
# A poll of a small total weight is nearly a census, which flatters safety. A count says nothing of weights.
_COUNT_WEIGHT = 1_000_000


def as_texts(values: object) -> list[str]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [str(value) for value in values]
    return [str(values)]


def read_files(
    files: Paths, node_version: str | None, subnet: str | None
) -> tuple[list[Config], list[Health]]:
    """One config for each node that the files describe, and the health replies that are among them."""
    given = dict.fromkeys(map(Path, as_texts(files)))
    piped = {path: read_small(path, MAX_BYTES, "a pipe") for path in given if not path.is_file()}
    replies = {path: read_health(path, piped.get(path)) for path in given}
    paths = [path for path, reply in replies.items() if reply is None]
    configs = read_configs(
        paths, None if node_version is None else parse_release(node_version), subnet, piped
    )
    return configs, [reply for reply in replies.values() if reply is not None]


def roster_of(found: ValidatorSet, replies: Sequence[Health], subnet: str | None) -> Roster:
    """A validator is offline if the set or any one of the replies says so."""
    if len(found.validators) > MAX_VALIDATORS:
        raise InputError(f"audit and tune take up to {MAX_VALIDATORS:,} validators")
    for reply in replies:
        found = reply.apply(found, subnet)
    if found.is_count:
        note = f"A count means a weight of {_COUNT_WEIGHT:,} each. Small weights give other figures."
        return Roster(replace(found, notes=[*found.notes, note])).scaled(_COUNT_WEIGHT)
    return Roster(found)
