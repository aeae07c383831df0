"""Raw config values as a node reads them: what it takes, what it ignores, and what stops it starting."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from snowray.audit.config import casts, releases
from snowray.audit.config.names import SYBIL_SWITCHES, SYBIL_WEIGHTS
from snowray.audit.config.parts import Flag, Layer, Problem, SubnetFile
from snowray.audit.config.releases import BLOCKS, DURATION, SETTINGS, SNOW_BLOCK, VIRTUOUS_FLAG, Release
from snowray.errors import InputError
from snowray.inputs.documents import members, quote

SYBIL_WEIGHT = 100
_BLOCK_KEYS = {setting.key.lower() for setting in SETTINGS}
_PUBLIC_NETWORKS = ("mainnet", "fuji", "testnet", "1", "5", "network-1", "network-5")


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

    def flags(self, flags: Mapping[str, Flag]) -> Values:
        known = [setting.flag for setting in self._settings]
        for name in flags:
            if name not in known:
                self._unknown_flag(flags[name], known)
        values: Values = {}
        for setting in self._settings:
            if not (flag := flags.get(setting.flag)) or (number := self._number(flag, setting.key)) is None:
                continue
            if (earlier := values.get(setting.key)) and earlier.number != number:
                self._ignored(f"{earlier.source} is ignored: {flag.written} overrides it.", "Keep only one.")
            values[setting.key] = Value(number, f"{flag.source}: {flag.written}")
        return self._spread_alpha(values)

    def sybil(self, flags: Mapping[str, Flag], *, started: bool) -> tuple[bool, int]:
        """Whether stakes count, and each peer's weight if they do not. `started` says that the node ran."""
        switch, weight_flag = self._renamed(flags, *SYBIL_SWITCHES), self._renamed(flags, *SYBIL_WEIGHTS)
        if switch is None or (protected := casts.boolean(switch.value)):
            return True, SYBIL_WEIGHT
        if protected is None and switch.layer is Layer.COMMAND_LINE:
            self._fatal(
                f"{switch.source}: {switch.written} is {quote(switch.value)}.", "Write true or false."
            )
        elif protected is None and str(switch.value).lower() not in ("no", "off"):
            raise InputError(
                f"{switch.source}, line {switch.line}: {switch.written} is {quote(switch.value)}, which a "
                "node takes as false. Write true or false."
            )
        weight = casts.integer(weight_flag.value) if weight_flag else SYBIL_WEIGHT
        if weight_flag and (weight is None or weight <= 0):
            message = f"{weight_flag.source}: {weight_flag.written} is {quote(weight_flag.value)}."
            self._fatal(message, "Write a whole number above 0.")
        network = flags.get("network-id")
        off = f"{switch.source}: {switch.written} is false, which a node refuses on a public network"
        action = "Turn sybil protection on, or set network-id to a network of your own."
        if network and str(network.value).lower() in _PUBLIC_NETWORKS:
            self._fatal(f"{off} such as {quote(network.value)}.", action)
        elif not (network or started or "config-file" in flags):
            self._fatal(f"{off}, and with no network-id it joins Mainnet.", action)
        return False, weight if weight and weight > 0 else SYBIL_WEIGHT

    def _renamed(self, flags: Mapping[str, Flag], new: str, old: str) -> Flag | None:
        read = [new] * (self._release >= releases.SYBIL_NAMES)
        read += [old] * (self._release < releases.NO_STAKING_NAMES)
        for name in (new, old):
            if name in flags and name not in read:
                self._unread(flags[name], f"This release calls it {read[0]}.")
        return next((flags[name] for name in read if name in flags), None)

    def _number(self, flag: Flag, key: str) -> int | None:
        number = casts.integer(flag.value)
        if key == DURATION:
            number = casts.duration(flag.value, needs_unit=flag.layer is Layer.COMMAND_LINE)
        if number is None:
            kind = 'a duration such as "30s"' if key == DURATION else "a whole number"
            self._fatal(f"{flag.source}: {flag.written} is {quote(flag.value)}.", f"Write {kind}.")
        return number

    def subnet(self, file: SubnetFile) -> Values:
        top = self._known(members(file.document), releases.subnet_keys(self._release), file.source)
        blocks = [name for name in BLOCKS if name in top]
        if blocks == ["simplexParameters"]:
            raise InputError(
                f"{file.source}: this is a Simplex config. Simplex is not a Snow protocol and samples "
                "no polls, so Snowray has nothing to say of it. Beware that avalanchego v1.14.2 will not "
                "create a chain that has simplexParameters. Use snowParameters on that release."
            )
        if len(blocks) > 1:
            self._fatal(f"{file.source}: it sets {' and '.join(blocks)} together.", "Keep only one.")
        self._check_other_keys(top, file.source)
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
            if type(raw) is not int or raw not in casts.INT64:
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
        ours = flag.name.startswith("snow-")
        misplaced = flag.name in _BLOCK_KEYS or flag.name in (block.lower() for block in BLOCKS)
        if not (ours or misplaced) or releases.may_read_retired(flag.name, self._release):
            return
        if flag.name == VIRTUOUS_FLAG and self._release < releases.ONE_BETA:
            message = f"{flag.source}: {flag.written} has no effect from {releases.SHARED_BETA_FLAG} on."
            self._ignored(message, "Remove it. In this release snow-rogue-commit-threshold sets both betas.")
        else:
            self._unread(
                flag, "It belongs in a subnet config." if misplaced else self._hint(flag.name, known)
            )

    def _unread(self, flag: Flag, hint: str) -> None:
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
        if same := [setting for setting in SETTINGS if name in (setting.key.lower(), setting.flag)]:
            if self._release < (since := min(setting.since for setting in same)):
                return f"It is read from {since}. {other}"
            if self._release >= max(setting.removed for setting in same):
                return f"From {releases.ONE_BETA}, beta (snow-commit-threshold) replaces it. {other}"
            return f"That is a node flag. In a subnet config, write {same[0].key} in consensusParameters."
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

    def _check_other_keys(self, top: dict[str, Any], source: str) -> None:
        private, allowed = top.get("validatorOnly", False), top.get("allowedNodes", [])
        if not isinstance(private, bool):
            self._fatal(f"{source}: validatorOnly is {quote(private)}.", "Write true or false, unquoted.")
        elif allowed and not private:
            self._fatal(f"{source}: allowedNodes needs validatorOnly.", "Set it to true, or drop the list.")
        if not isinstance(allowed, list):
            self._fatal(f"{source}: allowedNodes is {quote(allowed)}.", "Write a list of node ids.")
        elif wrong := [node for node in allowed if node is not None and not casts.is_node_id(node)]:
            message = f"{source}: allowedNodes has {quote(wrong[0])}, which is not a valid node id."
            self._fatal(message, "Copy the id from the node's reply to info.getNodeID.")
        for key, fits, kind in (
            ("proposerMinBlockDelay", casts.INT64, "of nanoseconds, below 2^63"),
            ("proposerNumHistoricalBlocks", casts.UINT64, "from 0 to 2^64 - 1"),
        ):
            if type(number := top.get(key, 0)) is not int or number not in fits:
                self._fatal(f"{source}: {key} is {quote(number)}.", f"Write a whole number {kind}, unquoted.")

    def _fatal(self, message: str, action: str) -> None:
        self.problems.append(Problem(True, message, action))

    def _ignored(self, message: str, action: str) -> None:
        self.problems.append(Problem(False, message, action))
