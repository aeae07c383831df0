"""Raw config values as a node reads them: what it takes, what it ignores, and what stops it starting."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, NamedTuple

from snowray.audit.config import releases
from snowray.audit.config.files import Flag, Layer, SubnetFile
from snowray.audit.config.releases import BLOCKS, DURATION, SETTINGS, SNOW_BLOCK, Release
from snowray.errors import InputError
from snowray.inputs.documents import members, quote

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_SPAN = re.compile(r"([0-9]{1,19}(?:\.[0-9]{0,19})?|\.[0-9]{1,19})(ns|us|µs|ms|s|m|h)")
_INTEGER = re.compile(r"([-+]?(?:0[0-7]{0,21}|[1-9][0-9]{0,18}))(?:\.0*)?")
_GO_INT = range(-(2**63), 2**63)
_BLOCK_KEYS = {setting.key.lower() for setting in SETTINGS}


@dataclass(frozen=True)
class Problem:
    """A `fatal` one keeps the node from starting. Any other is a key that has no effect."""

    fatal: bool
    message: str
    action: str


class Value(NamedTuple):
    number: int
    source: str


Values = dict[str, Value]


class Reader:
    """Reads one node's settings into values by block key, and gathers `problems` on the way."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._settings = releases.settings(release)
        self.problems: list[Problem] = []

    def flags(self, flags: Sequence[Flag]) -> Values:
        keys = {setting.flag: setting.key for setting in self._settings}
        winners = {flag.name: flag for flag in sorted(flags, key=lambda flag: flag.layer)}
        values: Values = {}
        for name, flag in winners.items():
            if name not in keys:
                self._unknown_flag(flag, list(keys))
            elif (number := _flag_number(flag.value, keys[name] == DURATION)) is None:
                kind = 'a duration such as "30s"' if keys[name] == DURATION else "a whole number"
                self._fatal(f"{flag.source}: {flag.written} is {quote(flag.value)}.", f"Write {kind}.")
            else:
                values[keys[name]] = Value(number, f"{flag.source}: {flag.written}")
        return self._spread_alpha(values)

    def subnet(self, file: SubnetFile) -> Values:
        top = self._known(members(file.document), releases.subnet_keys(self._release), file.source)
        blocks = [name for name in BLOCKS if name in top]
        if blocks == ["simplexParameters"]:
            raise InputError(
                f"{file.source}: this is a Simplex config. Simplex is not a Snow protocol and samples "
                "no polls, so Snowray has nothing to say of it."
            )
        if len(blocks) > 1:
            self._fatal(f"{file.source}: it sets {' and '.join(blocks)} together.", "Keep only one.")
        self._check_access(top, file.source)
        return self._block(file, blocks[0]) if blocks else {}

    def _block(self, file: SubnetFile, name: str) -> Values:
        # Go decodes a repeated block into the same struct, so its members add up.
        pairs = []
        for key, block in members(file.document):
            if key.lower() == name.lower() and isinstance(block, dict):
                pairs += members(block)
            elif key.lower() == name.lower() and block is not None:
                self._fatal(f"{file.source}: {key} is {quote(block)}.", "Make it an object.")
        values: Values = {}
        for key, raw in self._known(pairs, [setting.key for setting in self._settings], file.source).items():
            if type(raw) is not int or raw not in _GO_INT:
                unit = " of nanoseconds (30 s is 30000000000)" if key == DURATION else ""
                action = f"Write a whole number{unit}, below 2^63, with no quotes or point."
                self._fatal(f"{file.source}: {key} is {quote(raw)}.", action)
            elif raw == 0 and key != "alpha" and self._release >= SNOW_BLOCK:
                self._ignored(f"{file.source}: {key} is 0, which counts as omitted.", "Set it, or remove it.")
            else:
                values[key] = Value(raw, f"{file.source}: {name}.{key}")
        return self._spread_alpha(values)

    def _known(self, pairs: list[tuple[str, Any]], keys: list[str], source: str) -> dict[str, Any]:
        """Go's rules: any letter case matches, the last repeat wins, null and unknown keys are dropped."""
        spelling = {key.lower(): key for key in keys}
        found: dict[str, Any] = {}
        for written, raw in pairs:
            if raw is None:
                continue
            if key := spelling.get(written.lower()):
                if key in found and key not in BLOCKS and found[key] != raw:
                    self._ignored(f"{source}: {key} is set twice, and the last wins.", "Keep only one.")
                found[key] = raw
            elif not releases.may_read_retired(written, self._release):
                message = f"{source}: {self._release} silently ignores {quote(written)}."
                self._ignored(message, self._hint(written, keys))
        return found

    def _unknown_flag(self, flag: Flag, known: list[str]) -> None:
        ours = flag.name.startswith(("snow-", "snow_", "avago_snow", "--snow"))
        misplaced = flag.name in _BLOCK_KEYS or flag.name in (block.lower() for block in BLOCKS)
        if not (ours or misplaced) or releases.may_read_retired(flag.name, self._release):
            return
        hint = "It belongs in a subnet config." if misplaced else self._hint(flag.name, known)
        if flag.layer is Layer.COMMAND_LINE:
            self._fatal(f"{flag.source}: {self._release} has no flag {flag.written}.", hint)
        else:
            self._ignored(f"{flag.source}: {self._release} silently ignores {quote(flag.written)}.", hint)

    def _hint(self, written: str, known: list[str]) -> str:
        name = written.lower()
        other = "If your nodes run another release, give it with --node-version."
        if name in ("snowparameters", "simplexparameters") and self._release < SNOW_BLOCK:
            return f"It is read from {SNOW_BLOCK}. Put Snow's parameters under consensusParameters."
        if name == "snowballparameters":
            return "No release reads this nested block. Move its keys up into consensusParameters."
        if name in _BLOCK_KEYS and "k" not in known:
            return "Move it into the consensusParameters block."
        for setting in reversed(SETTINGS):
            if name not in (setting.key.lower(), setting.flag):
                continue
            if self._release < setting.since:
                return f"It is read from {setting.since}. {other}"
            if self._release >= setting.removed:
                return f"From {setting.removed}, beta (snow-commit-threshold) replaces it. {other}"
            return f"That is a node flag. In a subnet config, write {setting.key} in consensusParameters."
        if close := get_close_matches(written[:80], known, n=1, cutoff=0.75):
            return f"Did you mean {close[0]}?"
        return f"Remove it, unless your own build reads it. {other}"

    def _spread_alpha(self, values: Values) -> Values:
        if alpha := values.pop("alpha", None):
            for key in ("alphaPreference", "alphaConfidence"):
                if key in values and values[key].number != alpha.number:
                    message = f"{values[key].source} is ignored: alpha = {alpha.number} overrides it."
                    self._ignored(message, "Remove alpha (snow-quorum-size), and set both quorums.")
                values[key] = alpha
        return values

    def _check_access(self, top: dict[str, Any], source: str) -> None:
        private = top.get("validatorOnly", False)
        if not isinstance(private, bool):
            self._fatal(f"{source}: validatorOnly is {quote(private)}.", "Write true or false, unquoted.")
        elif top.get("allowedNodes") and not private:
            self._fatal(f"{source}: allowedNodes needs validatorOnly.", "Set it to true, or drop the list.")
        for key in ("proposerMinBlockDelay", "proposerNumHistoricalBlocks"):
            if type(top.get(key, 0)) is not int:
                self._fatal(f"{source}: {key} is {quote(top[key])}.", "Write a whole number, unquoted.")

    def _fatal(self, message: str, action: str) -> None:
        self.problems.append(Problem(True, message, action))

    def _ignored(self, message: str, action: str) -> None:
        self.problems.append(Problem(False, message, action))


def _flag_number(raw: Any, duration: bool) -> int | None:
    """A node casts loosely: quotes are fine, a leading zero means octal, and a duration may have units."""
    text = str(raw) if isinstance(raw, str | int | Decimal) else ""
    if found := _INTEGER.fullmatch(text):
        octal = found[1].lstrip("+-").startswith("0") and not duration
        return int(found[1], 8 if octal else 10)
    if duration and text and not _SPAN.sub("", text):
        return int(sum(Decimal(count) * _NANOSECONDS[unit] for count, unit in _SPAN.findall(text)))
    return None
