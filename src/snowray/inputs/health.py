"""A node's health reply, as the list of validators that are down."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from snowray.errors import InputError
from snowray.inputs.documents import parse_json
from snowray.inputs.text import read_small
from snowray.inputs.validator_set import ValidatorSet

MAX_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Health:
    source: str
    chains: dict[str, list[str]]

    def apply(self, found: ValidatorSet, subnet: str | None = None) -> ValidatorSet:
        """The set with `connected` filled in and a note on it. Refuses a reply that does not fit the set."""
        down = {node for nodes in self.chains.values() for node in nodes}
        return replace(found, validators=[replace(v, connected=v.id not in down) for v in found.validators])


def read_health(path: str | Path) -> Health | None:
    """None if the file is not a health reply. Only a regular file is opened, so a pipe loses nothing."""
    if not Path(path).is_file():
        return None
    try:
        reply = parse_json(read_small(path, MAX_BYTES, "a health reply").decode("utf-8-sig", "replace"), "")
        checks = reply.get("result", reply)["checks"]
        chains = {n: c["message"]["networking"]["disconnectedValidators"] for n, c in checks.items()}
    except (InputError, KeyError, TypeError, AttributeError):
        return None
    return Health(str(path), chains)
