"""What a config file is read into: node flags and subnet configs, still with their raw values."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from snowray.audit.config.releases import Release


@dataclass(frozen=True)
class Problem:
    """A `fatal` one keeps the node from starting. Any other is a key with no effect, or an assumption."""

    fatal: bool
    message: str
    action: str
    assumed: bool = False


class Layer(IntEnum):
    """Where a node takes a flag from. A higher layer wins."""

    FILE = 0
    ENVIRONMENT = 1
    COMMAND_LINE = 2


@dataclass(frozen=True)
class Flag:
    name: str
    """As in a node's config file: snow-sample-size."""
    written: str
    value: Any
    layer: Layer
    source: str
    line: int = 1


@dataclass(frozen=True)
class SubnetFile:
    source: str
    document: dict[str, Any]
    subnet: str | None = None
    keyed: dict[str, Any] | None = None
    """Every subnet's config, if they came as one JSON object keyed by subnet id."""
    base64: bool = False
    within: str | None = None
    """The file that holds this among other things, such as a script or a log."""
    problems: Sequence[Problem] = ()


@dataclass(frozen=True)
class NodeFile:
    source: str
    flags: list[Flag]
    document: dict[str, Any] | None = None
    """The whole file, if it is a node's own JSON config."""
    subnet: SubnetFile | None = None
    """A subnet config that the file spells out beside the flags."""
    problems: Sequence[Problem] = ()
    refers_to: Sequence[str] = ()
    """Other files and variables from which the node may get more flags."""
    release: Release | None = None
    """The one that the file installs, as an image's tag or a version variable says."""
    stops: Sequence[str] = ()
    """If it is a log: each chain on which it shows that the node has stopped polling, and why."""


@dataclass(frozen=True)
class StartedNode:
    """What a node reported about itself. No other file can change these values."""

    file: NodeFile
    release: Release
