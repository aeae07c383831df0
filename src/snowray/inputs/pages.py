"""Whether the JSON that was given is all of a list, or only some of its pages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from snowray.errors import InputError
from snowray.finality.parameters import MAX_VALIDATORS
from snowray.inputs.table import plain_name
from snowray.inputs.text import some

_ABOUT_PAGES = {"pagination", "paging", "pageinfo", "page", "meta", "metadata", "links", "link"}
_NEXT = {
    *("nextpagetoken", "nextkey", "next", "nextpage", "nextcursor", "nexttoken", "nexturl", "nextlink"),
    *("nextpageurl", "nextpageparams", "nextoffset", "continuationtoken", "cursor"),
    *("nextpagecursor", "nextpagekey", "nextpagelink", "nextmarker", "odatanextlink", "lastevaluatedkey"),
}
_HAS_MORE = {"more", "hasmore", "hasnext", "hasnextpage", "hasmorepages", "truncated", "istruncated"}
_IS_LAST = {"last", "islast", "islastpage", "lastpage"}
_TOTAL = {"totalcount", "totalitems", "totalelements", "totalresults", "totalrecords", "totalvalidators"}
_PAGES = {"totalpages", "pages", "pagecount", "lastpage", "page", "currentpage"}
_PREVIOUS = {"previous", "prev", "prevpage", "previouspage", "haspreviouspage", "offset"}
_ALL_PAGES = "Save every page, and give them all: --validators page1.json --validators page2.json"


@dataclass(frozen=True)
class Paging:
    more: str | None = None
    """The key that says that a later page exists."""
    earlier: str | None = None
    """The key that says that an earlier page exists."""
    validators: int = 0
    pages: int = 0
    """The least that the whole list has of each."""


def _members(envelopes: Iterable[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    for envelope in envelopes:
        for key, value in envelope.items():
            if isinstance(value, dict) and plain_name(key) in _ABOUT_PAGES:
                yield from _members([value])
            elif isinstance(value, list) and plain_name(key) == "links":
                yield from ((str(link.get("rel")), link) for link in value if isinstance(link, dict))
            else:
                yield key, value


def _whole(value: Any) -> int:
    text = str(value)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 80 else 0


def read_paging(envelopes: Iterable[dict[str, Any]], total_stake: object) -> Paging:
    """From the objects around a list. A bare `total` counts validators, unless it is their `total_stake`."""
    said = [(key, plain_name(key), value) for key, value in _members(envelopes)]
    said = [member for member in said if not isinstance(member[2], list)]
    # Some APIs give a cursor on the last page too, and say apart whether it leads anywhere.
    verdicts = [(key, value) for key, name, value in said if name in _HAS_MORE]
    verdicts += [(key, not value) for key, name, value in said if name in _IS_LAST and type(value) is bool]
    tokens = verdicts or [(key, value) for key, name, value in said if name in _NEXT]
    totals = (
        _whole(value)
        for _, name, value in said
        if name in _TOTAL or (name in ("total", "count") and _whole(value) != total_stake)
    )
    return Paging(
        next((key for key, value in tokens if value and value != "false"), None),
        next((key for key, name, value in said if name in _PREVIOUS and value and value != "0"), None),
        max((total for total in totals if total <= MAX_VALIDATORS), default=0),
        max((_whole(value) for _, name, value in said if name in _PAGES), default=0),
    )


def check_pages(pages: Sequence[tuple[str, Paging]], listed: int) -> list[str]:
    """Refuse a list that shows itself to be incomplete. Returns notes on one that may be."""
    source = some([name for name, _ in pages])
    subject = "it is one page of several" if len(pages) == 1 else "a page is missing"
    validators, count = max(page.validators for _, page in pages), max(page.pages for _, page in pages)
    problem = None
    if validators > listed:
        problem = f"the list has {validators:,} validators, and only {listed:,} were given"
    elif count > len(pages):
        problem = f"the list has at least {count:,} pages"
    elif all(page.more for _, page in pages):
        problem = f"{pages[-1][1].more} says that more follow"
    elif all(page.earlier for _, page in pages):
        problem = f"{pages[0][1].earlier} says that others come first"
    if problem:
        raise InputError(f"{source}: {subject} ({problem}). {_ALL_PAGES}")
    if len(pages) == 1 or validators:
        return []
    return [
        f"{len(pages):,} pages were joined into one list of {listed:,}. They do not state its length, so "
        "check that no page is missing."
    ]
