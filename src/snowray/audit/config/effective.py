"""The consensus parameters that a node ends up with, from its subnet config, its flags and the defaults."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from snowray.audit.config.files import Layer, NodeFile, SubnetFile, read_config_file
from snowray.audit.config.releases import DURATION, Release, settings
from snowray.audit.config.values import Problem, Reader, Value, Values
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
    sybil_protection: bool = True
    """Without it a node ignores stakes: it gives itself and each connected peer the same weight."""
    sybil_weight: int = 100
    """That same weight, which counts only without sybil protection."""

    @property
    def all_defaults(self) -> bool:
        """Whether no file sets any consensus parameter that this release reads."""
        return all(value.source == "default" for value in self.values.values())

    @property
    def name(self) -> str:
        files: list[SubnetFile | NodeFile] = [f for f in self.node_files if f.subnet is not self.subnet_file]
        files = [self.subnet_file, *files] if self.subnet_file else list(self.node_files)
        return " with ".join(file.source for file in files) or "the stock defaults"

    @property
    def numbers(self) -> dict[str, int]:
        return {key: value.number for key, value in self.values.items()}

    @property
    def missing_file(self) -> str | None:
        """The node config that a flag names, if none was given."""
        flags = [flag for file in self.node_files for flag in file.flags]
        if any(flag.layer is Layer.FILE for flag in flags):
            return None
        return next((flag.value for flag in flags if flag.name == "config-file"), None)

    @property
    def valid(self) -> bool:
        return not any(problem.fatal for problem in self.problems)


def read_configs(paths: Sequence[Path], release: Release, subnet: str | None = None) -> list[Config]:
    """One config for each node that the files describe. With no files, the stock defaults.

    Subnet configs inherit from node configs: one of either goes with all of the other, and equal numbers
    pair up in order.
    """
    files = [read_config_file(path, subnet) for path in dict.fromkeys(paths)]
    subnets: list[SubnetFile | None] = [file for file in files if isinstance(file, SubnetFile)]
    nodes = _nodes([file for file in files if isinstance(file, NodeFile)])
    subnets = subnets or [None]
    if len(nodes) == 1:
        nodes *= len(subnets)
    elif len(subnets) == 1:
        subnets *= len(nodes)
    elif len(subnets) != len(nodes):
        raise InputError(
            f"{len(subnets)} subnet configs and {len(nodes)} node configs do not pair up. "
            "Give one of either kind, or one of each for every node, in the same order."
        )
    return [resolve(file, node, release) for file, node in zip(subnets, nodes, strict=True)]


def _nodes(files: list[NodeFile]) -> list[list[NodeFile]]:
    """A file, an environment and a command line are layers of one node. Two of a kind are two nodes."""
    layers = [max((flag.layer for flag in file.flags), default=Layer.FILE) for file in files]
    return [files] if len(set(layers)) == len(files) else [[file] for file in files]


def resolve(subnet_file: SubnetFile | None, node_files: Sequence[NodeFile], release: Release) -> Config:
    reader = Reader(release)
    if content := next((file.subnet for file in node_files if file.subnet), None):
        if subnet_file and subnet_file is not content:
            message = f"{subnet_file.source} is not read, because {content.source} is set."
            reader.problems.append(Problem(False, message, "Keep only one of the two."))
        subnet_file = content
    defaults = {s.key: Value(s.default, "default") for s in settings(release) if s.default is not None}
    if alpha := defaults.pop("alpha", None):
        defaults |= {"alphaPreference": alpha, "alphaConfidence": alpha}
    inherited = defaults | reader.flags([flag for file in node_files for flag in file.flags])
    values = inherited | (reader.subnet(subnet_file) if subnet_file else {})
    # The flags are the Primary Network's parameters, so they must be valid alone too.
    problems = dict.fromkeys([*reader.problems, *_violations(values), *_violations(inherited)])
    values.setdefault("beta", values.get("betaVirtuous") or values["beta"])
    ordered = {key: values[key] for key in _ORDER if key in values}
    switches = [f for file in node_files for f in file.flags if f.name == "sybil-protection-enabled"]
    protected = all(str(flag.value).lower() != "false" for flag in switches)
    return Config(ordered, list(problems), release, subnet_file, node_files, protected)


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
