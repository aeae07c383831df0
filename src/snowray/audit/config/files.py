"""Tells what kind of config a file is, and reads it as far as its raw values."""

import base64
import codecs
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from snowray.audit.config import names
from snowray.audit.config.gathered import Place, choose_subnet
from snowray.audit.config.names import SUBNET_ID, is_node_flag
from snowray.audit.config.parts import Flag, Layer, NodeFile, Problem, StartedNode, SubnetFile
from snowray.audit.config.releases import RETIRED, SETTINGS, SUBNET_KEYS, Release
from snowray.audit.config.search import Search, is_subnet_config
from snowray.audit.config.startup import looks_like_log, read_log, reported_fields, started_node
from snowray.audit.config.trees import mapping_of, plain
from snowray.errors import InputError
from snowray.inputs.documents import members, parse_json, quote
from snowray.inputs.text import read_lines, read_small

MAX_CONFIG_BYTES = 2**20

_File = TypeVar("_File", bound=SubnetFile | NodeFile)
_LOG_HEAD = 200
_BASE64_OBJECT = re.compile(r"(e[wy3]|77u/e)[A-Za-z0-9+/=\s]+")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*["{\[\]])')
_SUBNET_WORDS = [key.lower() for key in (*SUBNET_KEYS, "snowballParameters")]
# An EVM chain's config shares keys such as log-level with a node's, but never these.
_CHAIN_KEYS = {"eth-apis", "pruning-enabled", "state-sync-enabled", "warp-api-enabled"}
_MEANT = re.compile(
    r"[-_]|^k$|snow|consensus|sample|quorum|alpha|beta|threshold|commit|poll|sybil|staking|weight|stake|node",
    re.IGNORECASE,
)
_BLOCK_KEYS = {setting.key.lower() for setting in SETTINGS}


def read_config_file(
    path: Path, release: Release, subnet: str | None, piped: bytes | None = None
) -> list[SubnetFile | NodeFile | StartedNode]:
    """One part, unless it is a log of several nodes. `subnet` chooses among the configs of several."""
    source, suffix = str(path), path.suffix.lower()
    if piped is None and (suffix == ".gz" or looks_like_log(islice(read_lines(source), _LOG_HEAD))):
        return [*read_log(read_lines(source), source, release, subnet)]
    content = read_small(path, MAX_CONFIG_BYTES, "a config") if piped is None else piped
    text = _decode(content, source)
    if suffix == ".log" or looks_like_log(text.split("\n")):
        return [*read_log(text.split("\n"), source, release, subnet)]
    if len(content) > MAX_CONFIG_BYTES:
        raise InputError(f"{source}: it is over the limit of {MAX_CONFIG_BYTES:,} bytes for a config")
    if _BASE64_OBJECT.fullmatch(text.strip()):
        return [subnet_content("".join(text.split()), source, subnet)]
    search = Search(source, text)
    if suffix in (".yaml", ".yml"):
        search.documents(search.parser.yaml(text), Place())
    elif suffix == ".toml":
        search.documents([search.parser.toml(text)], Place())
    elif suffix == ".json" or _JSON_START.match(text):
        tree = search.parser.json(text)
        if fields := reported_fields(tree):
            return [started_node(plain(fields), source, release, subnet)]
        file = _from_json(tree, search, path, subnet)
        is_read_by_node = isinstance(file, NodeFile) and file.document is not None
        is_read_by_node |= isinstance(file, SubnetFile) and file.within is None
        return [_with_mark(file, content) if is_read_by_node else file]
    else:
        search.text(text, Place(), is_script=suffix in (".sh", ".bash", ".env"))
    return [_gathered(search, subnet)]


def node_file(document: dict[str, Any], source: str) -> NodeFile:
    """A node's own JSON config that is already in memory."""
    search = Search(source, "")
    search.documents([_without_nulls(document)], Place())
    return NodeFile(source, search.found.flags(), document)


def node_content(flag: Flag, kind: str) -> NodeFile:
    """The node config that config-file-content holds. `kind` is the format that the node is told it has."""
    source = f"{flag.source} ({flag.name})"
    content = _from_base64(str(flag.value), f"{flag.source}, line {flag.line} ({flag.name})")
    text = _decode(content, source)
    search = Search(source, text)
    if kind in ("yaml", "yml"):
        trees = search.parser.yaml(text)
    elif kind == "toml":
        trees = [search.parser.toml(text)]
    elif kind == "json" and text.lstrip().startswith("{"):
        trees = [search.parser.json(text)]
    else:
        raise InputError(
            f"{flag.source}, line {flag.line}: {flag.written} does not hold {quote(kind)}, so a node would "
            f"not start. Set {names.NODE_CONTENT_TYPE} to its format: json, yaml or toml."
        )
    search.documents([_without_nulls(tree) for tree in trees], Place())
    if search.found.subnet(None) or any(found.layer for found in search.found.flags()):
        raise InputError(f"{source}: expected a node config, with its flags at the top level")
    file = NodeFile(source, search.found.flags())
    return _with_mark(file, content) if kind == "json" else file


def subnet_content(encoded: str, source: str, subnet: str | None) -> SubnetFile:
    """A subnet's config from the value of subnet-config-content."""
    content = _from_base64(encoded, source)
    file = _keyed(parse_json(_decode(content, source), source), source, subnet)
    return _with_mark(replace(file, base64=True), content)


def _from_json(tree: Any, search: Search, path: Path, subnet: str | None) -> SubnetFile | NodeFile:
    source = str(path)
    if not isinstance(tree, dict):
        search.documents([tree], Place())
        return _gathered(search, subnet)
    if {"jsonrpc", "result", "validators"} & tree.keys() and not is_subnet_config(tree):
        raise InputError(f"{source}: it is not a subnet or node config. Validators go after --validators.")
    if _CHAIN_KEYS & tree.keys() and not any(map(names.MENTION.search, tree)) and "network-id" not in tree:
        raise InputError(f"{source}: it is a chain's config, and not a subnet or node config. Leave it out.")
    if tree and all(map(SUBNET_ID.fullmatch, tree)):
        file = _keyed(plain(tree), source, subnet)
        search.found.add_subnet(tree[file.subnet], Place())
        return file
    named = path.stem if SUBNET_ID.fullmatch(path.stem) else None
    keys = {key.lower() for key in tree}
    has_flags = any(map(is_node_flag, keys))
    if (
        is_subnet_config(tree)
        or (named and keys & {*_SUBNET_WORDS})
        or (not has_flags and (_all_subnet_keys(keys) or _only_strays(tree)))
    ):
        search.found.add_subnet(tree, Place())
        return SubnetFile(source, plain(tree), named)
    if not has_flags:
        search.documents([tree], Place())
        return _gathered(search, subnet)
    # A node ignores these in its own config, and the reader of values reports that.
    strays = [key for key in tree if key.lower() in (*_SUBNET_WORDS, *_BLOCK_KEYS)]
    search.documents([_without_nulls(tree, strays)], Place())
    flags = [Flag(key.lower(), str(key), None, Layer.FILE, source) for key in strays if tree[key] is not None]
    flags += search.found.flags()
    is_own = all(flag.layer is Layer.FILE for flag in flags)
    return NodeFile(source, flags, plain(tree) if is_own else None, search.found.subnet(subnet))


def _all_subnet_keys(keys: set[str]) -> bool:
    """Whether an object with no key that a node reads was still meant as a subnet config."""
    near = (key for key in islice(keys, 100) if get_close_matches(key[:80], _SUBNET_WORDS, 1, 0.85))
    return not keys or any(near) or all(key in _BLOCK_KEYS or RETIRED.fullmatch(key) for key in keys)


def _only_strays(tree: dict[str, Any]) -> bool:
    """Whether it has only numbers and switches, under keys that cannot be meant for consensus.

    A node takes that as an empty subnet config, and the reader of values reports each key.
    """
    return all(isinstance(value, int) and not _MEANT.search(key) for key, value in tree.items())


def _gathered(search: Search, subnet: str | None) -> SubnetFile | NodeFile:
    found = search.found
    if found.is_empty:
        raise InputError(
            f"{found.source}: it is not a subnet or node config, and holds no node flags or AVAGO_ variables"
        )
    flags, inner = found.flags(), found.subnet(subnet)
    if inner and not flags and not found.release:
        return inner
    return NodeFile(found.source, flags, subnet=inner, refers_to=found.refers_to, release=found.release)


def _without_nulls(tree: Any, skipped: Sequence[str] = ()) -> Any:
    """To a node, a flag that is null in its config file is not set."""
    if not isinstance(tree, dict):
        return tree
    return mapping_of(
        (key, value) for key, value in members(tree) if value is not None and key not in skipped
    )


def _keyed(configs: Any, source: str, subnet: str | None) -> SubnetFile:
    if not isinstance(configs, dict) or not all(
        isinstance(config, dict) and key not in SUBNET_KEYS for key, config in configs.items()
    ):
        raise InputError(f"{source}: expected an object of subnet configs, keyed by subnet id")
    if not configs:
        return SubnetFile(source, {}, subnet, configs)
    subnet = choose_subnet(list(configs), subnet, source)
    return SubnetFile(source, configs[subnet], subnet, configs)


def _with_mark(file: _File, content: bytes) -> _File:
    if not content.startswith(codecs.BOM_UTF8):
        return file
    message = f"{file.source} starts with a byte-order mark, which a node's JSON reader rejects."
    return replace(file, problems=[Problem(True, message, "Save it as UTF-8 without a byte-order mark.")])


def _decode(content: bytes, source: str) -> str:
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: byte {error.start + 1} is not UTF-8. Save it as UTF-8.") from None


def _from_base64(encoded: str, source: str) -> bytes:
    """As Go decodes it: line ends are skipped, and spaces are not."""
    try:
        return base64.b64decode(re.sub("[\r\n]", "", encoded), validate=True)
    except ValueError as error:
        raise InputError(f"{source}: not valid base64 ({error})") from None
