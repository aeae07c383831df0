"""Which of a node's files, variables and flags take effect, as in avalanchego's config/viper.go."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from snowray.audit.config.files import node_content, subnet_content
from snowray.audit.config.gathered import one_of_each
from snowray.audit.config.names import (
    NODE_CONTENT,
    NODE_CONTENT_TYPE,
    PRIMARY_NETWORK,
    SUBNET_CONTENT,
    is_setting,
)
from snowray.audit.config.parts import Flag, Layer, NodeFile, Problem, SubnetFile
from snowray.inputs.documents import quote


class InEffect(NamedTuple):
    flags: dict[str, Flag]
    """The flag that wins, by name."""
    subnet_file: SubnetFile | None
    problems: list[Problem]


def in_effect(subnet_file: SubnetFile | None, files: Sequence[NodeFile], subnet: str | None) -> InEffect:
    flags, problems = _winning_flags(files)
    if content := flags.get(SUBNET_CONTENT):
        if subnet_file:
            message = f"{subnet_file.source} is not read, because {content.source} sets {content.written}."
            problems.append(Problem(False, message, "Keep only one of the two."))
            subnet = subnet or subnet_file.subnet
        inner = subnet_content(str(content.value), f"{content.source} ({SUBNET_CONTENT})", subnet)
        subnet_file = replace(inner, within=content.source)
    if subnet_file:
        problems += [*subnet_file.problems, *_unread_subnet(subnet_file, flags, subnet)]
    elif (folder := flags.get("subnet-config-dir")) and subnet != PRIMARY_NETWORK:
        message = (
            f"{folder.source} names a folder of subnet configs, {quote(folder.value)}, but none was given. "
            "The figures assume that the subnet has no config there."
        )
        problems.append(Problem(False, message, "Give the subnet's file from that folder too.", assumed=True))
    return InEffect(flags, subnet_file, [*problems, *_not_given(files)])


def _winning_flags(files: Sequence[NodeFile]) -> tuple[dict[str, Flag], list[Problem]]:
    flags, problems = [], [problem for file in files for problem in file.problems]
    for flag in one_of_each([flag for file in files for flag in file.flags]):
        if flag.layer is not Layer.ENVIRONMENT or flag.value != "":
            flags.append(flag)
        elif is_setting(flag.name):
            message = f"{flag.source}: {flag.written} is empty, which a node takes as not set."
            problems.append(Problem(False, message, "Give it a value, or remove it."))
    outer = _by_name([flag for flag in flags if flag.layer is not Layer.FILE])
    from_file = [flag for flag in flags if flag.layer is Layer.FILE]
    if content := outer.get(NODE_CONTENT):
        for source in dict.fromkeys(flag.source for flag in from_file):
            message = f"The node config in {source} is not read, because {content.written} is set."
            problems.append(Problem(False, message, "Keep only one of the two."))
        kind = outer.get(NODE_CONTENT_TYPE)
        inner = node_content(content, str(kind.value).lower() if kind else "json")
        from_file = inner.flags
        problems += inner.problems
    for flag in from_file:
        if flag.name == NODE_CONTENT:
            message = f"{flag.source}: {flag.written} has no effect inside a config file."
            problems.append(Problem(False, message, "Pass it as a flag or a variable, or remove it."))
    return _by_name(from_file) | outer, problems


def _by_name(flags: list[Flag]) -> dict[str, Flag]:
    return {flag.name: flag for flag in sorted(flags, key=lambda flag: flag.layer)}


def _unread_subnet(file: SubnetFile, flags: dict[str, Flag], subnet: str | None) -> Iterator[Problem]:
    if subnet and file.subnet and file.subnet != subnet:
        message = f"{file.source} is named for another subnet than {subnet}, so that subnet does not read it."
        yield Problem(False, message, "Rename the file, or give the right one.")
    tracked = flags.get("track-subnets")
    listed = str(tracked.value) if tracked else ""
    if tracked and file.subnet and file.subnet not in listed and not {"$", "{"} & set(listed):
        message = (
            f"{tracked.source}: {tracked.written} leaves out {file.subnet}, so this node does not run it."
        )
        yield Problem(False, message, "Add the subnet to that list.")


def _not_given(files: Sequence[NodeFile]) -> Iterator[Problem]:
    """A file that takes variables from elsewhere is only part of the node, unless another came with it."""
    for file in files:
        others = (flag for other in files if other is not file for flag in other.flags)
        if file.refers_to and all(flag.layer is Layer.FILE for flag in others):
            named = ", ".join(map(quote, list(dict.fromkeys(file.refers_to))[:5]))
            message = (
                f"{file.source} also takes settings from {named}, which was not given. "
                "The figures assume that it sets no consensus parameter."
            )
            yield Problem(False, message, "Give that too, or give the node's log.", assumed=True)
