"""The consensus parameters that a node ends up with, from its subnet config, its flags and the defaults."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from snowray.audit.config.files import read_config_file
from snowray.audit.config.layers import in_effect
from snowray.audit.config.names import NODE_CONTENT, PRIMARY_NETWORK
from snowray.audit.config.parts import Flag, Layer, NodeFile, Problem, StartedNode, SubnetFile
from snowray.audit.config.releases import DURATION, NEWEST, Release, settings
from snowray.audit.config.values import Reader, Value, Values
from snowray.errors import InputError

_HOUSEKEEPING = ("concurrentRepolls", "optimalProcessing", "maxOutstandingItems", DURATION)
_ORDER = ("k", "alphaPreference", "alphaConfidence", "beta", "betaRogue", *_HOUSEKEEPING)


@dataclass(frozen=True)
class Config:
    """One node's effective settings. Before v1.11.5, `values` has betaVirtuous as beta, and betaRogue too."""

    values: Values
    problems: Sequence[Problem]
    release: Release
    subnet_file: SubnetFile | None
    node_files: Sequence[NodeFile]
    flags: Mapping[str, Flag]
    """The node flags that take effect, by name."""
    sybil_protection: bool
    """Without it a node ignores stakes: it gives itself and each connected peer the same weight."""
    sybil_weight: int
    """That same weight, which counts only without sybil protection."""
    started: bool
    """Whether these are the values that a running node reported."""

    @property
    def all_defaults(self) -> bool:
        """Whether no file sets any consensus parameter that this release reads."""
        return all(value.source == "default" for value in self.values.values())

    @property
    def name(self) -> str:
        sources = [file.source for file in self.node_files]
        if subnet := self.subnet_file:
            sources = [subnet.source, *(source for source in sources if source != subnet.within)]
        return " with ".join(sources) or "the stock defaults"

    @property
    def numbers(self) -> dict[str, int]:
        return {key: value.number for key, value in self.values.items()}

    @property
    def missing_file(self) -> str | None:
        """The node config that a flag names, if none was given."""
        given = any(flag.layer is Layer.FILE for file in self.node_files for flag in file.flags)
        named = self.flags.get("config-file")
        return str(named.value) if named and not given and NODE_CONTENT not in self.flags else None

    @property
    def valid(self) -> bool:
        return not any(problem.fatal for problem in self.problems)


def read_configs(
    paths: Sequence[Path],
    release: Release | None,
    subnet: str | None = None,
    piped: Mapping[Path, bytes] | None = None,
) -> list[Config]:
    """One config for each node that the files describe. With no files, the stock defaults.

    Subnet configs inherit from node configs: one of either goes with all of the other, and equal numbers
    pair up in order. A node's log stands alone, and comes after those. `release` is None if the user named
    none. `piped` has the content of the paths that could be read only once.
    """
    parts = [
        part
        for path in dict.fromkeys(paths)
        for part in read_config_file(path, release or NEWEST, subnet, (piped or {}).get(path))
    ]
    started = [part for part in parts if isinstance(part, StartedNode)]
    subnets = [part for part in parts if isinstance(part, SubnetFile)]
    nodes = _nodes([part for part in parts if isinstance(part, NodeFile)])
    pairs = [] if started and len(started) == len(parts) else _pairs(subnets, nodes)
    return [
        *(
            resolve(file, node, release, subnet) if release else _as_installed(file, node, subnet)
            for file, node in pairs
        ),
        *(resolve(node.file.subnet, [node.file], node.release, subnet, started=True) for node in started),
    ]


def _as_installed(file: SubnetFile | None, node: list[NodeFile], subnet: str | None) -> Config:
    """As the newest release reads them, unless the node's files install one that reads them otherwise."""
    newest = resolve(file, node, NEWEST, subnet)
    for source, release in [(one.source, one.release) for one in node if one.release][:1]:
        config = resolve(file, node, release, subnet)
        same = newest.numbers.items() <= config.numbers.items() and newest.valid == config.valid
        if not same or newest.sybil_protection != config.sybil_protection:
            message = f"{source} installs {release}, so the configs are read as that release reads them."
            problem = Problem(False, message, "If your nodes run another, give --node-version.", assumed=True)
            return replace(config, problems=[*config.problems, problem])
    return newest


def _nodes(files: list[NodeFile]) -> list[list[NodeFile]]:
    """A file, an environment and a command line are layers of one node. Two of a kind are two nodes."""
    layers = [max((flag.layer for flag in file.flags), default=Layer.FILE) for file in files]
    return [files] if len(set(layers)) == len(files) else [[file] for file in files]


def _pairs(
    subnets: list[SubnetFile], nodes: list[list[NodeFile]]
) -> list[tuple[SubnetFile | None, list[NodeFile]]]:
    """A subnet config that a node's own file spells out goes with that node, whatever else is given."""
    pairs: list[tuple[SubnetFile | None, list[NodeFile]]] = []
    for node in nodes:
        own = [file.subnet for file in node if file.subnet]
        pairs += [(file, node) for file in own] if own or subnets else [(None, node)]
    if len(nodes) == 1 or len(subnets) <= 1:
        return [*product(subnets, nodes), *pairs]
    if len(subnets) != len(nodes):
        raise InputError(
            f"{len(subnets)} subnet configs and {len(nodes)} node configs do not pair up. "
            "Give one of either kind, or one of each for every node, in the same order."
        )
    return [*zip(subnets, nodes, strict=True), *pairs]


def resolve(
    subnet_file: SubnetFile | None,
    node_files: Sequence[NodeFile],
    release: Release,
    subnet: str | None = None,
    *,
    started: bool = False,
) -> Config:
    flags, subnet_file, problems = in_effect(subnet_file, node_files, subnet)
    if subnet_file and PRIMARY_NETWORK in (subnet, subnet_file.subnet) and not started:
        message = f"{subnet_file.source} is not read, because the Primary Network takes only node flags."
        problems.append(Problem(False, message, "Set the node's --snow flags, or name another subnet."))
        subnet_file = None
    if release > NEWEST:
        message = (
            f"{release} is newer than {NEWEST}, the newest release that Snowray was checked against, "
            f"so its configs are read as {NEWEST} would read them."
        )
        problems.append(
            Problem(False, message, "Look in its release notes for changes to consensus.", assumed=True)
        )
    reader = Reader(release)
    defaults = {s.key: Value(s.default, "default") for s in settings(release) if s.default is not None}
    if alpha := defaults.pop("alpha", None):
        defaults |= {"alphaPreference": alpha, "alphaConfidence": alpha}
    inherited = defaults | reader.flags(flags)
    values = inherited | (reader.subnet(subnet_file) if subnet_file else {})
    protected, weight = reader.sybil(flags, started=started)
    # The flags are the Primary Network's parameters, so they must be valid alone too.
    problems += [*reader.problems, *_violations(values), *_violations(inherited)]
    values.setdefault("beta", values.get("betaVirtuous") or values["beta"])
    ordered = {key: values[key] for key in _ORDER if key in values}
    problems = list(dict.fromkeys(problems))
    return Config(ordered, problems, release, subnet_file, node_files, flags, protected, weight, started)


def _violations(values: Values) -> Iterator[Problem]:
    """The conditions of avalanchego's `Parameters.Verify`."""

    def broken(rule: str, *keys: str) -> Problem:
        given = " and ".join(f"{key} = {values[key].number} ({values[key].source})" for key in keys)
        inherits = any(values[key].source == "default" for key in keys)
        action = "An omitted key keeps its default, so set both." if inherits else "Change it to fit."
        return Problem(True, f"{given} break{'s' * (len(keys) == 1)} {rule}.", action)

    number = {key: value.number for key, value in values.items()}
    if number["alphaPreference"] <= number["k"] // 2:
        yield broken("k/2 < alphaPreference", "k", "alphaPreference")
    betas = [("concurrentRepolls", "beta")]
    if "betaRogue" in values:
        betas = [("betaVirtuous", "betaRogue"), ("concurrentRepolls", "betaRogue")]
    for low, high in [("alphaPreference", "alphaConfidence"), ("alphaConfidence", "k"), *betas]:
        if number[low] > number[high]:
            yield broken(f"{low} <= {high}", low, high)
    for key in ("betaVirtuous", *_HOUSEKEEPING):
        if number.get(key, 1) <= 0:
            yield broken(f"0 < {key}", key)
