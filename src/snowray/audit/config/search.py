"""Finds consensus settings wherever a file keeps them, through any nesting of formats.

Every key and string is visited. One that mentions a setting either gives its value or is refused.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from snowray.audit.config import names
from snowray.audit.config.commands import CommandReader
from snowray.audit.config.gathered import Gathered, Place
from snowray.audit.config.names import ENVIRONMENT_PREFIX, MENTION, SUBNET_ID, is_node_flag, is_setting
from snowray.audit.config.parts import Layer
from snowray.audit.config.releases import BLOCKS, SUBNET_KEYS
from snowray.audit.config.shell import dockerfile_commands, script_commands
from snowray.audit.config.trees import MalformedError, Parser, Text, mapping_of
from snowray.inputs.documents import members

MAX_EMBEDDING = 6

_BLOCKS = {block.lower() for block in BLOCKS}
_SUBNET_KEYS = {key.lower() for key in SUBNET_KEYS}
_BASE64 = re.compile(r"[A-Za-z0-9+/\n]{16,}={0,2}")
_WORTH_READING = re.compile(rf"--[a-z]+-[a-z]|{ENVIRONMENT_PREFIX}|network-id|validatorOnly|(?i:luxd)")
_UNIT = re.compile(r"^[ \t]*(\[(Unit|Service)\]|ExecStart=)", re.MULTILINE)
_DOCKERFILE = re.compile(r"^(FROM|ENV|ENTRYPOINT|CMD) ", re.MULTILINE)
_TEMPLATE_BRANCH = re.compile(r"\{%-?\s*(if|for)\b|\{\{-?\s*(if|range|with)\b|%\{\s*(if|for)\b")
# Keys that say how a node gets its settings, and not which node does.
_HOLDER = re.compile(
    r"((avalanchego|avago|node|extra|additional|custom|container)[-_]?)*"
    r"(env(ironment|s|[-_]?vars)?|vars|arg(ument)?s|flags|opt(ion)?s|command|cmd|entrypoint|config|json)"
    r"(\.\w+)?",
    re.IGNORECASE,
)
_COMMENTS = ("description", "comment", "_comment", "//", "kubectl.kubernetes.io/last-applied-configuration")
_MANIFESTS = ("ConfigMap", "Secret")
_ENTRIES = ("data", "stringData", "binaryData")
_NAMING_KEYS = ("dest", "path", "name", "id", "subnet", "subnetid", "subnet_id", "subnet-id")


class Search:
    def __init__(self, source: str, text: str) -> None:
        self.found = Gathered(source, text)
        self.parser = Parser(source)
        self._commands = CommandReader(self.found, self._embedded)
        self._manifests: set[str] = set()

    def documents(self, trees: list[Any], place: Place) -> None:
        for tree in trees:
            with suppress(LookupError, TypeError):
                self._manifests |= {tree["metadata"]["name"]} if tree["kind"] in _MANIFESTS else set()
        for number, tree in enumerate(trees):
            self._value(tree, place.within(number) if len(trees) > 1 else place)

    def text(self, text: str, place: Place, *, is_script: bool = False) -> None:
        """Text whose format only its content tells."""
        if (branch := _TEMPLATE_BRANCH.search(text)) and MENTION.search(text):
            here = place._replace(line=place.line + text.count("\n", 0, branch.start()))
            raise self.found.refusal(branch[0], here, "is part of a template. Give the file that it renders.")
        is_script |= text.lstrip().startswith("#!")
        if not is_script and _UNIT.search(text) and "<<" not in text and not self._trees(text, place):
            self._commands.unit(text, place)
        elif not is_script and (trees := self._trees(text, place)):
            self.documents(trees, place)
        else:
            cut = dockerfile_commands if _DOCKERFILE.search(text) else script_commands
            self._commands.script(cut(text, self.found.source, place.line), text, place)

    def _trees(self, text: str, place: Place) -> list[Any]:
        """The text as JSON, TOML or YAML. A line of shell is often valid YAML too, but not with such keys."""
        with suppress(MalformedError):
            if isinstance(tree := self.parser.json(text, place.line), dict | list):
                return [tree]
        with suppress(MalformedError):
            if not _UNIT.search(text) and (tree := self.parser.toml(text, place.line)):
                return [tree]
        with suppress(MalformedError):
            trees = [tree for tree in self.parser.yaml(text, place.line) if tree is not None]
            if all(isinstance(tree, list) or _has_simple_keys(tree) for tree in trees):
                return trees
        return []

    def _embedded(self, text: str, place: Place) -> None:
        """A string, which may be a document or a command line of its own, or the base64 of one."""
        place = place._replace(depth=place.depth + 1)
        decoded = [run for run in map(_from_base64, _BASE64.findall(text)) if MENTION.search(run)]
        if decoded and _BASE64.fullmatch(text.strip()):
            text, decoded = decoded[0].replace("\r\n", "\n"), []
        if not (decoded or MENTION.search(text) or _WORTH_READING.search(text)):
            return
        if place.depth <= MAX_EMBEDDING and re.search(r"[\s{=]", text):
            with suppress(MalformedError):
                self.text(text, place)
                return
        for unread in (text, *decoded):
            self.found.check(unread, place)

    def _value(self, value: Any, place: Place) -> None:
        if isinstance(value, dict):
            self._mapping(value, place)
        elif isinstance(value, list):
            self._list(value, place)
        elif isinstance(value, str):
            self._embedded(value, place.at(value))

    def _list(self, items: list[Any], place: Place) -> None:
        words = []
        for number, item in enumerate(items):
            if isinstance(item, dict) and (name := _pair_name(item)):
                self._member(name, item.get("value"), place.at(name))
                self._value({key: item[key] for key in item if key not in ("name", "key", "value")}, place)
            elif isinstance(item, dict | list):
                self._value(item, place.within(number))
            elif item is not None:
                words.append(item if isinstance(item, str) else str(item))
        self._commands.words(words, place)

    def _mapping(self, mapping: dict[str, Any], place: Place) -> None:
        place = self._placed(mapping, place.at(next(iter(mapping), None)))
        keys = {key.lower() for key in mapping}
        pairs = members(mapping)
        if is_subnet_config(mapping) and (keys & _BLOCKS or place.subnet) and not any(map(is_setting, keys)):
            self.found.add_subnet(
                mapping_of(pair for pair in pairs if pair[0].lower() in _SUBNET_KEYS), place
            )
            pairs = [pair for pair in pairs if pair[0].lower() not in _SUBNET_KEYS]
        bare = [key for key in mapping if key.lower() in ("k", "alpha", "beta")]
        if len(bare) > 1 or (bare and place.subnet):
            why = "looks like a consensus parameter, but it is not in a consensusParameters block."
            raise self.found.refusal(
                bare[0], place.at(bare[0]), f"{why} Give the config that the node reads."
            )
        is_node_config = any(names.NODE_FLAG.fullmatch(key) or is_setting(key) for key in keys)
        for key, value in pairs:
            is_title = key == "name" and isinstance(value, str) and " " in value
            if key.lower() in _COMMENTS or is_title or (key.startswith("x-") and "services" in keys):
                continue
            if key in _ENTRIES and isinstance(value, dict) and mapping.get("kind") in _MANIFESTS:
                self._entries(value, place)
                continue
            before = self.found.setting_count
            self._member(key, value, place.at(key))
            if is_node_config and not place.scope and self.found.setting_count > before:
                self._check_flat(key, value, place.at(key))

    def _entries(self, entries: dict[str, Any], place: Place) -> None:
        """A ConfigMap's data is no node config: each text is a file or a setting of its own.

        The files go first, so that a node's own `network-id` wins over a plain one that it may never get.
        """
        files = [(key, text) for key, text in members(entries) if _is_file(key, text)]
        for key, text in files:
            self._member(key, text, self._placed(entries, place).at(key))
        self._mapping(mapping_of(pair for pair in members(entries) if not _is_file(*pair)), place)

    def _check_flat(self, key: str, value: Any, place: Place) -> None:
        """In what may be a node's own config file, only a flag at the top has any effect."""
        if not is_setting(key.lower()) and not (_HOLDER.fullmatch(key) and isinstance(value, list | str)):
            why = (
                "sets consensus values, but it stands beside node flags, and a node's config file is read "
                "only for flags at its top level. Move the values there, or into a subnet config."
            )
            raise self.found.refusal(key, place, why)

    def _placed(self, mapping: dict[str, Any], place: Place) -> Place:
        """What a mapping's own keys say about the settings below it."""
        for key, value in mapping.items():
            if key.lower() in _NAMING_KEYS and isinstance(value, str):
                place = place.naming(value)
        if mapping.get("kind") in _MANIFESTS:
            place = place._replace(scope=(), shared=True)
        if "when" in mapping or mapping.get("state") == "absent":
            place = place._replace(conditional=True)
        image = mapping.get("image")
        if (
            isinstance(image, str)
            and names.NODE_PROGRAM.search(image)
            and "initContainers" not in place.scope
        ):
            self.found.add_node(place.at(image))
        return place

    def _member(self, key: str, value: Any, place: Place) -> None:
        flag = key.lower()
        # A service or a volume may be called api-server or snow-data.
        is_flag = is_node_flag(flag) and (bool(MENTION.search(key)) or not isinstance(value, dict | None))
        if key.startswith(ENVIRONMENT_PREFIX):
            self._commands.variable(key, value, place)
        elif flag.startswith("--") and is_node_flag(flag[2:]):
            self.found.add_flag(key[2:], key, value, Layer.COMMAND_LINE, place)
        elif is_flag:
            self.found.add_flag(flag, key, value, Layer.FILE, place)
        elif not (value is True and re.search(r"(sybil.?protection|staking).?enabled$", flag)):
            self.found.check(key, place)
        is_variable = key.startswith(ENVIRONMENT_PREFIX)
        if isinstance(value, str) and (is_variable or is_setting(flag.removeprefix("--"))):
            return
        if key in ("env_file", "envFrom"):
            self.found.refers_to += [name for name in _strings(value) if name not in self._manifests]
        if isinstance(value, dict) and re.search("(snow|consensus)$", flag):
            for inner in value:
                if not (MENTION.search(inner) or is_setting(inner)):
                    self.found.check(f"{key}.{inner}", place.at(inner))
        below = place.naming(key) if _HOLDER.fullmatch(key) else place.naming(key).within(str(key))
        if value == {} and SUBNET_ID.fullmatch(key):
            self.found.add_subnet({}, below)
        before = self.found.setting_count
        self._value(value, below)
        if key in ("hosts", "nodes") and self.found.setting_count > before:
            # A host that sets nothing runs other values than one that does.
            steps = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
            for step in steps:
                self.found.add_node(below.at(step).within(step))


def is_subnet_config(mapping: dict[str, Any]) -> bool:
    """Beside a subnet's keys, a common node flag makes it a node config, and any other key is a stray."""
    keys = {key.lower() for key in mapping}
    return bool(keys & _SUBNET_KEYS) and not any(map(names.NODE_FLAG.fullmatch, keys))


def _is_file(key: str, value: Any) -> bool:
    """Whether an entry may hold settings, without being one. A script or a variable may, as a file does."""
    if not isinstance(value, str) or key.lower() in (
        *_COMMENTS,
        *_NAMING_KEYS,
        *_SUBNET_KEYS,
        "k",
        "alpha",
        "beta",
    ):
        return False
    return not is_node_flag(key.lower()) or (not is_setting(key.lower()) and bool(MENTION.search(value)))


def _pair_name(item: dict[str, Any]) -> Text | None:
    """The name of a variable or flag that is written as Kubernetes does, with `name` and `value`."""
    name = item.get("name", item.get("key"))
    return name if isinstance(name, Text) and {"value", "valueFrom"} & item.keys() else None


def _has_simple_keys(tree: Any) -> bool:
    return isinstance(tree, dict) and not any(re.search(r"[\s=]", key) for key in tree)


def _strings(tree: Any) -> Iterator[str]:
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _strings(item)
    elif isinstance(tree, str):
        yield str(tree)


def _from_base64(text: str) -> str:
    """What a Secret or `base64 -d` would give, or nothing if that is not text."""
    try:
        return base64.b64decode(text).decode()
    except ValueError:
        return ""
