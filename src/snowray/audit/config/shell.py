"""Scripts, env files, Dockerfiles and systemd units, cut into commands. Nothing is run or expanded.

shlex splits each command into words. It knows nothing of heredocs, continued lines or where a comment may
start, so those are found here first.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from snowray.audit.config.names import MENTION
from snowray.audit.config.trees import MalformedError, Text

_PIECE = re.compile(
    r"""(?P<comment>(?<![^\s;&|(])\#[^\n]*|(?<![^\n])[ \t]*(?:;(?!;)|REM[ ])[^\n]*)
    | (?P<continued>\\\n)
    | (?P<heredoc><<-?[ \t]*\\?(?P<quote>['"]?)(?P<marker>[A-Za-z_][\w.-]*)(?P=quote))
    | (?P<array>(?<==)\()
    | (?P<open>\$?\()
    | (?P<close>\))
    | (?P<end>\n|;+|&&|\|\|?|(?<![<>])&(?!>))
    | (?P<redirect>>+)
    | (?P<text>'[^']*'|"(?:[^"\\]|\\.)*+"|<<<|\\.|[\w ./,:=-]+|[^'"\\]|\\\Z)
    | (?P<unclosed>.)""",
    re.VERBOSE | re.DOTALL,
)
_CONTINUATION = re.compile(r"(\\\\)|\\\n")
_COMMENT_LINE = re.compile(r"^[ \t]*[#;].*", re.MULTILINE)
_FUNCTION = re.compile(r"(function )?\w+ \{(?= |$)")
_KEYWORDS = ("if", "elif", "then", "else", "do", "while", "until", "{", "!")
_TESTS = ("[", "[[", "test", "grep")
MAX_COMMAND = 2**17


@dataclass
class Command:
    words: list[str]
    line: int
    heredocs: list[Text] = field(default_factory=list)
    conditional: bool = False
    """It runs only on some branch of an `if`, a `case` or a test."""
    redirected: bool = False
    """Its output goes to a file, a pipe or a variable."""


def script_commands(text: str, source: str, line: int) -> list[Command]:
    """`line` is the line of the file on which `text` starts."""
    commands = []
    depth, guarded = 0, False
    for command, ending in list(_cut(text, source, line)):
        if (head := _FUNCTION.match(" ".join(command.words[:4]))) and not MENTION.search(head[0]):
            del command.words[: len(head[0].split())]
        while command.words and command.words[0] in _KEYWORDS:
            depth += command.words.pop(0) == "if"
        first = command.words[0] if command.words else ""
        depth = max(0, depth + (first == "case") - (first in ("fi", "esac")))
        command.conditional = depth > 0 or guarded
        if command.words or command.heredocs:
            guarded = ending == "||" or (ending == "&&" and (guarded or first in _TESTS))
            commands.append(command)
    return commands


def dockerfile_commands(text: str, source: str, line: int) -> list[Command]:
    """As in a script, except that a comment does not end a continued instruction."""
    return script_commands(_COMMENT_LINE.sub(r"\\", text), source, line)


def unit_entries(text: str, line: int) -> Iterator[tuple[str, Text]]:
    """Each key of a systemd unit with its value. There a comment is a whole line, and keys repeat."""
    parts: list[str] = []
    for number, row in enumerate([*text.split("\n"), ""], line):
        if _COMMENT_LINE.match(row):
            continue
        line = line if parts else number
        parts.append(row.strip().removesuffix("\\"))
        if not row.rstrip().endswith("\\"):
            key, _, value = " ".join(parts).partition("=")
            yield key.strip(), Text(value, line)
            parts = []


def split_words(text: str, source: str, line: int) -> list[str]:
    if len(text) > MAX_COMMAND:
        raise MalformedError(f"{source}, line {line}: a command is over {MAX_COMMAND:,} characters long")
    try:
        return shlex.split(text) if text else []
    except ValueError:
        raise MalformedError(f"{source}, line {line}: a quote is not closed") from None


def _cut(text: str, source: str, line: int) -> Iterator[tuple[Command, str]]:
    """Each command, and the operator that ends it. Its heredocs are filled in when its line ends."""
    command, position = Command([], line), 0
    brackets: list[str | None] = []
    parts: list[str] = []
    awaited: list[tuple[Command, str]] = []
    text += "\n\n"
    while piece := _PIECE.match(text, position):
        kind, position = piece.lastgroup, piece.end()
        if kind == "unclosed":
            raise MalformedError(f"{source}, line {line}: a quote is not closed")
        line += piece[0].count("\n")
        if kind == "close" and not brackets:
            kind = "end"  # A pattern of a `case` ends so.
        if kind == "heredoc":
            awaited.append((command, piece["marker"]))
        elif kind in ("array", "open"):
            brackets.append(kind)
            command.redirected |= piece[0] == "$("
            parts.append(piece[0] if piece[0] == "$(" else " ")
        elif kind == "close":
            parts.append(" " if brackets.pop() == "array" or text[position] in " \n;&|" else "")
        elif kind == "end" and brackets[-1:] == ["array"]:
            parts.append(" ")
        elif kind == "redirect":
            command.redirected = True
            parts.append(" > ")
        elif kind == "text":
            parts.append(piece[0] if piece[0][0] == "'" else _CONTINUATION.sub(r"\1", piece[0]))
        elif kind == "end":
            command.words = split_words("".join(parts), source, command.line)
            command.redirected |= piece[0] == "|"
            yield command, piece[0]
            while awaited and piece[0] == "\n":
                owner, marker = awaited.pop(0)
                end = re.compile(rf"^[ \t]*{re.escape(marker)}[ \t]*$|\Z", re.MULTILINE).search(
                    text, position
                )
                body, position = (
                    text[position : end.start() if end else None],
                    end.end() if end else len(text),
                )
                owner.heredocs.append(Text(body.removeprefix("\n"), line + body.startswith("\n")))
                line += body.count("\n")
            command, parts = Command([], line), []
    if parts:
        raise MalformedError(f"{source}, line {command.line}: a bracket is not closed")
