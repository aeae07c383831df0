"""Recorded polls, from a table or JSON Lines, one at a time."""

import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec

from snowray.design.replay.decisions import Label, RecordedPoll
from snowray.errors import InputError
from snowray.finality.parameters import MAX_K
from snowray.inputs.numerals import ambiguity, is_ambiguous, readings
from snowray.inputs.table import HEADER_WITHIN, Column, locate, read_table
from snowray.inputs.text import line_error, loosely, quoted, read_lines, source_name, whole_lines
from snowray.inputs.workbook import is_workbook

AGREE = Column("agree", ["agree", "agrees agreed agreeing"])
_COLUMNS = (
    AGREE,
    Column("oppose", ["oppose", "opposes opposed opposing disagree against"]),
    Column("k", ["k", "samplesize draws"]),
    Column("decision", ["decision", "decisionid"]),
)
REMEMBERED_DECISIONS = 10_000
MAX_LABEL = 1000
# JSON readers keep whole numbers exact to 15 digits.
_SHORT = 15
_COMMENTS = ("#", "//", "```")

_Cells = tuple[int, str, str, str, Label]
"""A line number, agree, oppose and k as written, and the decision."""


def read_polls(
    source: str, k: int | None = None, lines: Iterator[str] | None = None
) -> Iterator[RecordedPoll]:
    """At least one poll. `k` is what `--k` says. Pass `lines` if a text is already open."""
    if is_workbook(source):
        return _checked(source, *_table_cells(source, None), k)
    lines = lines or read_lines(source)
    top = []
    for line in islice(lines, HEADER_WITHIN):
        top.append(line)
        if line.strip() and not line.startswith(_COMMENTS):
            break
    first = top[-1].lstrip() if top else ""
    if first.startswith("[") and first[1:].lstrip()[:1] in ("{", ""):
        raise line_error(source, len(top), "this is a JSON list. Write one object on each line (jq -c '.[]')")
    if first.startswith("{"):
        return _checked(source, _json_cells(source, chain(top, lines)), ".", k)
    return _checked(source, *_table_cells(source, chain(top, lines)), k)


def _table_cells(source: str, lines: Iterator[str] | None) -> tuple[Iterator[_Cells], str | None]:
    table = read_table(source, _COLUMNS, lines)
    for name in ("agree", "oppose"):
        if "%" in table.headings.get(name, ""):
            heading = quoted(table.headings[name])
            raise InputError(f"{source_name(source)}: {heading} must be a count of draws, not a percentage")
    cells = ((line, agree, oppose, k, _label(name)) for line, (agree, oppose, k, name) in table.rows)
    return cells, table.decimal_mark


def _label(text: str) -> Label:
    """A number stays a number, as it would in JSON."""
    whole = text.removesuffix(".0")
    if whole.isdecimal() and len(whole) <= _SHORT and (whole[0] != "0" or whole == "0"):
        return int(whole)
    return unicodedata.normalize("NFC", text) or None


def _json_cells(source: str, lines: Iterator[str]) -> Iterator[_Cells]:
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    known: list[str] | None = None
    for line, text in enumerate(whole_lines(source, lines), 1):
        try:
            record = decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            if text.isspace() or text.startswith(_COMMENTS):
                continue
            raise line_error(source, line, f"each line must be one whole JSON object ({error})") from None
        if (keys := list(record)) != known:
            known = keys
            names = [None if i is None else keys[i] for i in locate(source, (line, keys), _COLUMNS)]
        agree, oppose, k, label = [None if name is None else record[name] for name in names]
        if label is not None and type(label) not in (int, str):
            if not (isinstance(label, float) and label.is_integer()):
                raise line_error(source, line, "the decision must be text or a whole number")
            label = int(label)
        yield line, _text(agree), _text(oppose), _text(k), label


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()


def _count(source: str, line: int, name: str, text: str, mark: str | None) -> int:
    if text.isascii() and text.isdigit() and len(text) <= _SHORT:
        return int(text)
    if not text:
        raise line_error(source, line, f"{name} has no value. Each poll needs a count of draws there")
    found = readings(text)
    if is_ambiguous(found):
        if not (mark and mark in text):
            raise line_error(source, line, f"{name} {quoted(text)} {ambiguity(text)}")
        found = {mark: found[mark]}
    for digits, places in found.values():
        if places == 0 and digits >= 0:
            return digits
    raise line_error(source, line, f"{name} must be a whole number of draws, 0 or more, not {quoted(text)}")


def _checked(source: str, rows: Iterator[_Cells], mark: str | None, k: int | None) -> Iterator[RecordedPoll]:
    k_text, k_origin = "", "--k"
    decision: Label = None
    in_hand = ""
    recent: dict[str, int] = {}
    older: dict[str, int] = {}
    for line, agree_text, oppose_text, text, label in rows:
        if text and text != k_text:
            found, k_text = _count(source, line, "k", text, mark), text
            if not 1 <= found <= MAX_K:
                raise line_error(source, line, f"k must be from 1 to {MAX_K:,}, not {found}")
            if k is None:
                k, k_origin = found, f"line {line}"
            elif found != k:
                fix = "Leave --k out" if k_origin == "--k" else "Split the file, or remove a totals row"
                problem = f"k is {found} here, but {k_origin} says {k}, and one replay has one k"
                raise line_error(source, line, f"{problem}. {fix}")
        if k is None:
            raise line_error(source, line, "the poll has no k. Add a k column, or pass --k")
        agree = _count(source, line, "agree", agree_text, mark)
        oppose = _count(source, line, "oppose", oppose_text, mark) if oppose_text else 0
        if agree + oppose > k:
            counts = f"agree {agree} plus oppose {oppose}" if oppose else f"agree {agree}"
            raise line_error(source, line, f"{counts} is more than the k = {k} draws of a poll")
        if label != decision and label is not None and (name := loosely(str(label))) not in ("", in_hand):
            _check_new(source, line, label, recent.get(name) or older.get(name))
            if len(recent) == REMEMBERED_DECISIONS:
                older, recent = recent, {}
            decision, in_hand, recent[name] = label, name, line
        yield RecordedPoll(k, agree, oppose, decision)


def _check_new(source: str, line: int, label: str | int, began: int | None) -> None:
    if isinstance(label, str) and len(label) > MAX_LABEL:
        raise line_error(source, line, f"a decision's name is over the limit of {MAX_LABEL:,} characters")
    if began:
        raise line_error(
            source,
            line,
            f"decision {quoted(str(label))} began on line {began}, and another has come between. "
            "Keep each decision's polls together, or give this one a new name",
        )
