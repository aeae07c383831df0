"""The values that a node reports as it starts: the `initializing node` line of its log (node/node.go)."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from snowray.audit.config import names
from snowray.audit.config.gathered import choose_subnet
from snowray.audit.config.parts import Flag, Layer, NodeFile, Problem, StartedNode, SubnetFile
from snowray.audit.config.releases import BLOCKS, NEWEST, Release, parse_release, settings, subnet_keys
from snowray.audit.records.envelopes import unwrapped
from snowray.audit.records.logs import BlockDecided, NoPoll, PollFinished, Started, read_events
from snowray.audit.records.stops import TOO_LITTLE_WEIGHT, Stops
from snowray.errors import InputError
from snowray.inputs.documents import quote
from snowray.inputs.text import MAX_LINE

MAX_NODES = 1_000
_MESSAGE = "initializing node"
_START = re.compile(rf'(?<!error )(?<!while ){_MESSAGE}(?:"|\s+\{{|\s*$)')
_RECORD = re.compile(
    rf'\[\d\d-\d\d\|\d\d:\d\d:\d\d|\{{"level":.*"msg":|^\{{"(log|__CURSOR)": ?"'
    rf'|\{{.*"{_MESSAGE}"|{_MESSAGE}\s+\{{'
)
_NODE = re.compile(r'"nodeID": ?"([\w-]{1,60})"')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_KUBERNETES = re.compile(r"\S+ std(?:out|err) ([PF]) ")


def looks_like_log(lines: Iterable[str]) -> bool:
    return any(_RECORD.search(line[:1000]) for line in lines if not line.lstrip().startswith(("#", ";")))


def read_log(lines: Iterable[str], source: str, release: Release, subnet: str | None) -> list[StartedNode]:
    """The last start of each node in the log, which is read in constant memory."""
    starts: dict[str, tuple[int, dict[str, Any]]] = {}
    # The line of each start that could not be read, by its node if that much is left.
    damaged: dict[str | None, int] = {}
    stops: dict[str, Stops] = {}
    for number, record in _records(lines):
        if _MESSAGE not in record or not _START.search(record := _COLOUR.sub("", record)):
            _follow_polls(record, stops)
            continue
        stops.clear()
        if (fields := _fields(record)) is None:
            named = _NODE.search(record)
            damaged[named[1] if named else None] = number
        else:
            starts[node := str(fields.get("nodeID"))] = (number, fields)
            damaged = {other: line for other, line in damaged.items() if other not in (node, None)}
        if len(starts) + len(damaged) > MAX_NODES:
            raise InputError(f"{source}, line {number}: the log has the starts of over {MAX_NODES:,} nodes")
    if damaged:
        raise InputError(
            f"{source}, line {max(damaged.values())}: the `{_MESSAGE}` line is cut short or damaged. "
            "Give main.log from the node's own log folder, where the line is whole."
        )
    if not starts:
        raise InputError(
            f"{source}: it is a log, but has no `{_MESSAGE}` line. A node writes that line to main.log as "
            "it starts, so give the file that has the start, or give the node's configs."
        )
    stopped = [
        f"{source}, {stop.sentence(f'chain {chain}' if chain else 'one chain')}"
        + (f" It last said so at {stop.last.time}." if stop.last and stop.last.time else "")
        for chain, stop in stops.items()
    ]
    nodes = [started_node(fields, f"{source}, line {n}", release, subnet) for n, fields in starts.values()]
    return [replace(node, file=replace(node.file, stops=stopped)) for node in nodes]


def _follow_polls(record: str, stops: dict[str, Stops]) -> None:
    """Too little weight is left out: the default log level never shows it ending, and audit checks it."""
    for event in read_events([record]):
        if isinstance(event, NoPoll) and event.reason != TOO_LITTLE_WEIGHT and len(stops) < MAX_NODES:
            stops.setdefault(event.chain, Stops()).add(event)
        elif isinstance(event, PollFinished | BlockDecided | Started):
            stops.pop(event.chain, None)


def reported_fields(document: Any) -> dict[str, Any] | None:
    """The fields of a start-up line saved as JSON, or the same from a reply to admin.getConfig."""
    if not isinstance(document, dict):
        return None
    config = document.get("config", document.get("result"))
    is_report = "providedFlags" in document or "result" in document or document.get("msg") == _MESSAGE
    return document | {"config": config} if is_report and "subnetConfigs" in _object(config) else None


def started_node(fields: dict[str, Any], place: str, given: Release, subnet: str | None) -> StartedNode:
    release, problems = _release(fields.get("version"), given, place)
    config = _object(fields.get("config"))
    configs = dict(_object(config.get("subnetConfigs")))
    if "consensusParams" in config:
        # Early releases kept the Primary Network's parameters apart.
        configs.setdefault(names.PRIMARY_NETWORK, {BLOCKS[0]: config["consensusParams"]})
    if not configs:
        raise InputError(f"{place}: it has no config.subnetConfigs, which holds the values that a node runs")
    others = [key for key in configs if key != names.PRIMARY_NETWORK]
    subnet = choose_subnet(others if others and subnet is None else list(configs), subnet, place)
    document = _subnet_document(_object(configs[subnet]), release, place)
    name = "the Primary Network" if subnet == names.PRIMARY_NETWORK else f"subnet {subnet[:8]}..."
    file = SubnetFile(f"{place} ({name})", document, subnet, within=place)

    staking = _object(config.get("stakingConfig"))
    values = {
        flag: value
        for flag, value in _object(fields.get("providedFlags")).items()
        if flag in ("network-id", *names.SYBIL_SWITCHES, *names.SYBIL_WEIGHTS)
    }
    reported = {
        "network-id": config.get("networkID"),
        "sybil-protection-enabled": staking.get("sybilProtectionEnabled"),
        "sybil-protection-disabled-weight": staking.get("sybilProtectionDisabledWeight"),
        "staking-enabled": staking.get("enableStaking"),
        "staking-disabled-weight": staking.get("disabledStakingWeight"),
    }
    values |= {flag: value for flag, value in reported.items() if value is not None}
    flags = [Flag(flag, flag, value, Layer.FILE, place) for flag, value in values.items()]
    return StartedNode(NodeFile(place, flags, subnet=file, problems=problems), release)


def _records(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The lines as the node wrote them. Kubernetes prefixes each one, and splits a long one into parts."""
    begun, number = "", 0
    for number, line in unwrapped(lines):
        if prefix := _KUBERNETES.match(line):
            line, begun = begun + line[prefix.end() :].removesuffix("\n"), ""
            if prefix[1] == "P" and len(line) < MAX_LINE:
                begun = line
                continue
        yield number, line
    yield number, begun


def _fields(record: str) -> dict[str, Any] | None:
    """A plain line has them after the message. A JSON line is one object that has the message too."""
    before, _, after = record.rpartition(_MESSAGE)
    start = before.rfind("{") if after.startswith('"') else record.find("{", len(before))
    with suppress(ValueError, RecursionError):
        if start >= 0:
            return _object(json.JSONDecoder().raw_decode(record, start)[0])
    return None


def _release(version: Any, given: Release, place: str) -> tuple[Release, list[Problem]]:
    if version is None:
        return given, []
    if str(version).lower().startswith("lux"):
        raise InputError(f"{place}: the version {quote(version)} {names.LUX_DECLINED}")
    try:
        release = parse_release(str(version))
    except InputError:
        raise InputError(f"{place}: {quote(version)} is not a release whose settings Snowray knows") from None
    if given in (release, NEWEST):
        return release, []
    message = f"{place}: the node ran {release}, so --node-version {given} is not used for it."
    return release, [
        Problem(False, message, "To try another release, give the node's configs.", assumed=True)
    ]


def _subnet_document(logged: dict[str, Any], release: Release, place: str) -> dict[str, Any]:
    """The subnet config that would give a node of this release these values."""
    document = {key: logged[key] for key in subnet_keys(release) if key not in BLOCKS and logged.get(key)}
    if isinstance(allowed := document.get("allowedNodes"), dict):
        # Before v1.10.13 a set was logged as an object.
        document["allowedNodes"] = list(allowed)
    if logged.get("simplexParameters"):
        return {"simplexParameters": {}}
    name = "snowParameters" if logged.get("snowParameters") else "consensusParameters"
    block = _object(logged.get(name))
    keys = [setting.key for setting in settings(release)]
    needed = [s.key for s in settings(release) if s.default and s.key.startswith(("k", "alpha", "beta"))]
    if missing := [key for key in needed if not block.get(key)]:
        raise InputError(f"{place}: it gives no {missing[0]}, which a node of {release} reports")
    name = name if name in subnet_keys(release) else BLOCKS[0]
    return document | {name: {key: block[key] for key in keys if block.get(key) is not None}}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
