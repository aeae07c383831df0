"""The flags and variables in a list of words, a script or a systemd unit."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from snowray.audit.config import names
from snowray.audit.config.gathered import Gathered, Place
from snowray.audit.config.names import ENVIRONMENT_PREFIX, MENTION, is_setting, variable_flag
from snowray.audit.config.parts import Layer
from snowray.audit.config.shell import Command, split_words, unit_entries

_FLAG = re.compile(r"--([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
# Base64 with its padding is no assignment.
_ASSIGNMENT = re.compile(r"(?![A-Za-z0-9]{16,}==?\W*$)([A-Za-z_]\w*)\+?=(.*)", re.DOTALL)
_ASSIGNED = re.compile(r"\b(\w++)\+?=")
_SEVERAL_FLAGS = re.compile(r"--[\w-]+=\S*\s+--")
_EXPANSION = re.compile(r"\$\{?([A-Za-z_]\w*|[@*])(?:\[[@*]\])?\}?")
_WRAPPERS = ("exec", "nohup", "sudo", "env", "time", "setsid")
_DECLARERS = ("export", "declare", "local", "readonly", "set", "ENV", "CMD", "ENTRYPOINT")
_PRINTERS = ("echo", "printf", "cat", ":")
_WRITERS = (*_PRINTERS, "tee")
# These may edit, test for or remove a setting, so one that they name need not be what the node gets.
_EDITORS = (
    "sed",
    "awk",
    "perl",
    "jq",
    "yq",
    "grep",
    "unset",
    "test",
    "[",
    "[[",
    "alias",
    "ARG",
    "LABEL",
    "//",
)


class CommandReader:
    """`embedded` searches a string that may be a document or a command line of its own."""

    def __init__(self, found: Gathered, embedded: Callable[[str, Place], None]) -> None:
        self._found = found
        self._embedded = embedded

    def variable(self, name: str, value: Any, place: Place) -> None:
        if name.startswith(ENVIRONMENT_PREFIX) and name.isupper():
            self._found.add_flag(variable_flag(name), name, value, Layer.ENVIRONMENT, place)
        else:
            self._found.check(name, place)
        if isinstance(value, str) and not MENTION.search(name):
            self._embedded(value, place.at(value))

    def words(self, words: Sequence[str], place: Place) -> None:
        taken = 0
        for index, word in enumerate(words):
            if index < taken:
                continue
            here, following = place.at(word), words[index + 1 : index + 3]
            if (flag := _FLAG.fullmatch(word)) and not _SEVERAL_FLAGS.match(word):
                taken = index + 1 + self._flag(flag[1], flag[2], following, here)
            elif assigned := _ASSIGNMENT.fullmatch(word):
                self.variable(assigned[1], assigned[2], here)
            elif word.startswith(ENVIRONMENT_PREFIX) and len(following) == 2 and following[0] == "=":
                self.variable(word, following[1], here)
                taken = index + 3
            else:
                self._embedded(word, here)

    def _flag(self, name: str, value: str | None, following: Sequence[str], place: Place) -> bool:
        """Whether it takes the next word as its value."""
        spaced = value is None and bool(following) and not following[0].startswith("--")
        if spaced:
            value = following[0]
        if name in names.SYBIL_SWITCHES and (spaced or value is None):
            if spaced and str(value).lower() == "false":
                why = f"does not take the next word, so it stays true. Write --{name}=false, or remove it."
                raise self._found.refusal(f"--{name}", place, why)
            value, spaced = "true", False
        if name == "env-file" and value:
            self._found.refers_to.append(value)
        if names.is_node_flag(name) or names.is_lux(name):
            self._found.add_flag(name, f"--{name}", value, Layer.COMMAND_LINE, place)
        else:
            self._found.check(f"--{name}", place)
        if value and not spaced and not is_setting(name):
            self._embedded(value, place)
        return spaced and is_setting(name)

    def unit(self, text: str, place: Place) -> None:
        assigned, used = set(_ASSIGNED.findall(text)), set(_EXPANSION.findall(text))
        for key, value in unit_entries(text, place.line):
            here = place.at(value)
            if key == "ExecStart" and value.strip():
                words = split_words(value, self._found.source, value.line)
                self._launch(words, here.within(value.line), assigned)
            elif key == "Environment":
                for word in split_words(value, self._found.source, value.line):
                    name = word.partition("=")[0]
                    if name.startswith(ENVIRONMENT_PREFIX) or name in used:
                        self.words([word], here)
                    else:
                        self._found.check(word, here)
            elif key == "EnvironmentFile":
                self._found.refers_to.append(value.strip().removeprefix("-"))
            elif key not in ("Description", "Documentation"):
                self._found.check(f"{key}={value}", here)

    def script(self, commands: list[Command], text: str, place: Place) -> None:
        if any(_starts_node(command.words) for command in commands):
            if place.depth:
                commands = _with_flags_joined(commands)
            self._check_reach(commands, text, place)
        assigned = set(_ASSIGNED.findall(text))
        for number, command in enumerate(commands):
            here = place._replace(line=command.line, conditional=place.conditional or command.conditional)
            for word in command.words:
                here = here.naming(word) if word.endswith(".json") else here
            program = _program(command.words)
            # `export NAME` and Docker's `-e NAME` pass on a value that is read where it is assigned.
            passed = assigned if program not in (*_EDITORS, "ENV") and "=" not in command.words else set()
            words = [w for w in command.words if not (w in passed and w.startswith(ENVIRONMENT_PREFIX))]
            is_build_step = program == "RUN" and not (command.redirected or command.heredocs)
            if program in _EDITORS or is_build_step or (program in _PRINTERS and not command.redirected):
                for word in [*words, *command.heredocs]:
                    self._found.check(word, here.at(word))
                continue
            if program in ("source", ".") and len(words) > 1:
                self._found.refers_to.append(words[1])
            if program == "ENV" and len(words) > 2 and "=" not in words[1]:
                self.variable(words[1], " ".join(words[2:]), here)
            elif program in ("CMD", "ENTRYPOINT") and words[1:] and words[1].startswith("["):
                self.words([word.strip("[] ") for word in re.split(r"\s*,\s*", " ".join(words[1:]))], here)
            elif program in ("", *_DECLARERS, *_WRITERS):
                self.words(words, here)
            else:
                # Whichever branch starts the node, it starts with the flags of that command.
                sure = here._replace(conditional=place.conditional) if _starts_node(words) else here
                self._launch(words, sure.within(number), assigned)
            for heredoc in command.heredocs:
                self._embedded(heredoc, here.at(heredoc))

    def _launch(self, words: list[str], place: Place, assigned: set[str]) -> None:
        """A command with flags of its own. If it starts a node, that node has only these and the shared."""
        if names.is_lux(_program(words)):
            self._found.check(_program(words), place)
        if _starts_node(words):
            self._found.add_node(place)
            for before, word in pairwise(words):
                expanded = _EXPANSION.fullmatch(word)
                is_value = before.startswith("--") and "=" not in before
                if expanded and not is_value and expanded[1] not in assigned:
                    self._found.refers_to.append(word)
        self.words(words, place)

    def _check_reach(self, commands: list[Command], text: str, place: Place) -> None:
        """In a script that starts a node, refuse a setting that is written but may never reach it."""
        last_start = max(number for number, command in enumerate(commands) if _starts_node(command.words))
        used = Counter(_EXPANSION.findall(text))
        used.update(word for command in commands for word in command.words)
        exports_all = any(
            c.words[:1] == ["set"] and re.search(r" -\w*a|allexport", " ".join(c.words)) for c in commands
        )
        for number, command in enumerate(commands):
            program, why = _program(command.words), ""
            mentioned = next((found for word in command.words if (found := MENTION.search(word))), None)
            if not mentioned or program not in ("", "export"):
                continue
            assigned = _ASSIGNMENT.fullmatch(command.words[0])
            if command.words[0].startswith("--"):
                why = "is not part of the node's command. End each line above it with a backslash."
            elif number > last_start and "()" not in text:
                why = "is set after the node starts. Move it up, or remove it."
            elif (
                assigned and not used[assigned[1]] and not (exports_all and assigned[1].startswith("AVAGO_"))
            ):
                why = "is in a variable that is neither exported nor used. Pass it to the node, or remove it."
            if why:
                raise self._found.refusal(mentioned[0], place._replace(line=command.line), why)


def _program(words: Sequence[str]) -> str:
    """The program that a command runs. It is empty if the command only has assignments and flags."""
    for word in words:
        if word.startswith("--") or words[1:2] == ["="]:
            break
        if not (word in _WRAPPERS or word.startswith("-") or "=" in word):
            return word.rpartition("/")[2] or word
    return ""


def _starts_node(words: Sequence[str]) -> bool:
    asks = {"--version", "--version-json", "--help", "-h"}.intersection(words)
    if (program := _program(words)) in ("docker", "podman") and "run" in words:
        return any(map(names.NODE_PROGRAM.search, words)) and not asks
    return bool(names.NODE_PROGRAM.fullmatch(program)) and not asks


def _with_flags_joined(commands: list[Command]) -> list[Command]:
    """In a manifest's string, a command's flags often go on in the next lines with no backslash."""
    joined: list[Command] = []
    for command in commands:
        if joined and command.words and command.words[0].startswith("--"):
            joined[-1].words += command.words
        else:
            joined.append(command)
    return joined
