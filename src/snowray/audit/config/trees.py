"""JSON, YAML and TOML as one kind of tree, whose strings know their line. Repeated keys are kept."""

import tomllib
from collections import defaultdict, deque
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Self

import yaml

from snowray.audit.config.names import MENTION
from snowray.errors import InputError
from snowray.inputs.documents import Repeating, members, parse_json

MAX_DEPTH = 64
MAX_EXPANDED = 8 * 2**20
_NODE_COST = 16
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"


class Text(str):
    """A string, and a line of the file at or before the one that has its first consensus setting."""

    line: int

    def __new__(cls, text: str, line: int) -> Self:
        made = super().__new__(cls, text)
        made.line = line
        return made


class MalformedError(InputError):
    """The text is not in the format that was tried."""


def plain(tree: Any) -> Any:
    """The same tree with ordinary strings, which any encoder takes."""
    if isinstance(tree, dict):
        return mapping_of((str(key), plain(value)) for key, value in members(tree))
    if isinstance(tree, list):
        return [plain(item) for item in tree]
    return str(tree) if isinstance(tree, str) else tree


def mapping_of(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    pairs = list(pairs)
    mapping = Repeating(pairs)
    mapping.pairs = pairs
    return mapping


class Parser:
    """Parses one file and the documents embedded in it, which share one limit on what aliases expand to.

    `line` is always the line of the file on which `text` starts.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._room = MAX_EXPANDED

    def json(self, text: str, line: int = 1) -> Any:
        try:
            tree = parse_json(text, self._source)
        except InputError as error:
            raise MalformedError(str(error)) from None
        return self._located(tree, text, line)

    def toml(self, text: str, line: int = 1) -> Any:
        try:
            tree = tomllib.loads(text, parse_float=Decimal)
        except RecursionError:
            raise self._too_deep() from None
        except ValueError as error:
            raise MalformedError(f"{self._source}: not valid TOML: {error}") from None
        return self._located(tree, text, line)

    def yaml(self, text: str, line: int = 1) -> list[Any]:
        """Every document in the text."""
        text = str(text)  # libyaml takes no subclass of str
        try:
            # Composing recurses, so the depth is checked on the flat stream of events first.
            depth = 0
            for event in yaml.parse(text, Loader=_LOADER):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_DEPTH:
                    raise self._too_deep()
            return [self._from_yaml(node, line, 0) for node in yaml.compose_all(text, Loader=_LOADER)]
        except yaml.YAMLError as error:
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
            place = f"{self._source}, line {line + mark.line}" if mark else self._source
            advice = " If it is a template, give the file that it renders." * ("{{" in text or "{%" in text)
            problem = problem or "it has a control character"
            raise MalformedError(f"{place}: not valid YAML ({problem}).{advice}") from None

    def _from_yaml(self, node: Any, line: int, depth: int, *, as_text: bool = False) -> Any:
        scalar = isinstance(node, yaml.ScalarNode)
        self._room -= _NODE_COST + (len(node.value) if scalar else 0)
        if self._room < 0:
            raise InputError(f"{self._source}: its YAML expands to over {MAX_EXPANDED >> 20} MiB")
        if depth > MAX_DEPTH:
            raise self._too_deep()
        if scalar:
            return _scalar(node, line, as_text=as_text)
        if isinstance(node, yaml.SequenceNode):
            return [self._from_yaml(item, line, depth + 1) for item in node.value]
        pairs: list[tuple[str, Any]] = []
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = self._from_yaml(key_node, line, depth + 1, as_text=True)
            if not isinstance(key, str):
                # Unquoted, a template's {{ name }} is a mapping whose key is a mapping.
                inside = " ".join(key) if isinstance(key, dict) else key
                return Text(f"{{{{ {inside} }}}}", line + node.start_mark.line)
            # A node casts a flag's value by Go's rules, in which `yes` is not true and 1:30 is not 90.
            value = self._from_yaml(value_node, line, depth + 1, as_text="-" in key)
            bases = value if isinstance(value, list) else [value]
            if key_node.tag == f"{_TAG}merge" and all(isinstance(base, dict) for base in bases):
                for base in bases:
                    merged = base | merged
            else:
                pairs.append((key, value))
        own = {key for key, _ in pairs}
        return mapping_of([*(pair for pair in merged.items() if pair[0] not in own), *pairs])

    def _located(self, tree: Any, text: str, line: int) -> Any:
        """These parsers keep no positions, so a setting's nth mention in the tree is its nth in the text."""
        lines: defaultdict[str, deque[int]] = defaultdict(deque)
        for number, row in enumerate(text.split("\n"), line):
            for mention in () if row.lstrip().startswith("#") else MENTION.findall(row):
                lines[mention].append(number)

        def convert(value: Any, depth: int) -> Any:
            nonlocal line
            if depth > MAX_DEPTH:
                raise self._too_deep()
            if isinstance(value, dict):
                return mapping_of((convert(k, depth), convert(v, depth + 1)) for k, v in members(value))
            if isinstance(value, list):
                return [convert(item, depth + 1) for item in value]
            if value is None or isinstance(value, int | Decimal):
                return value
            at = [lines[mention].popleft() for mention in MENTION.findall(str(value)) if lines[mention]]
            line = at[0] if at else line
            return Text(str(value), line)

        return convert(tree, 0)

    def _too_deep(self) -> InputError:
        return InputError(f"{self._source}: it is nested too deeply (the limit is {MAX_DEPTH} levels)")


def _scalar(node: Any, line: int, *, as_text: bool) -> Any:
    kind, constructor = node.tag.removeprefix(_TAG), yaml.constructor.SafeConstructor()
    if kind == "null":
        return None
    try:
        if kind == "bool" and not as_text:
            return constructor.construct_yaml_bool(node)
        if kind == "int" and not as_text and len(node.value) < 40:
            return constructor.construct_yaml_int(node)
        if kind == "float" and not as_text:
            return Decimal(node.value)
    except (LookupError, ValueError, ArithmeticError):
        pass
    # A tool's own tag, such as !vault or !Ref, stays in the text, so that nobody takes it for a value.
    text = f"{node.tag} {node.value}" if node.tag.startswith("!") else node.value
    return Text(text, line + node.start_mark.line + (node.style in ("|", ">")))
