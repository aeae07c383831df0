"""Config files of every kind, read as far as their raw values."""

import base64
import re
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

from snowray.audit.config.releases import SUBNET_KEYS
from snowray.errors import InputError
from snowray.inputs.documents import members, parse_json

MAX_CONFIG_BYTES = 2**20

CONTENT_FLAG = "subnet-config-content"
_NODE_CONTENT_FLAG = "config-file-content"
_CONSENSUS_FLAGS = ("snow-", CONTENT_FLAG, _NODE_CONTENT_FLAG)
# How the flags that nearly every node config has begin. Snow's are left out: they stray into subnet configs.
_NODE_FLAG = re.compile(
    r"(api|bootstrap|chain|data|db|http|index|log|network|plugin|public|staking|subnet|track|whitelisted)-"
)
_SUBNET_ID = re.compile(r"[1-9A-HJ-NP-Za-km-z]{32,60}")
_BASE64_OBJECT = re.compile(r"e[wy3][A-Za-z0-9+/=\s]+")
_TOML_TABLE = re.compile(r"\[[A-Za-z][\w.-]*\][ \t]*\r?\n")
_COMMENT = re.compile(r"(?:^[ \t]*;|(?<!\S)#).*", re.MULTILINE)
_VALUE = r"""["']?([^\s"',;\\\]]*)"""
# After a variable's name: = or :, a Kubernetes `value:` on the next line, or a Dockerfile's space.
_ASSIGN = r"(?:[ \t]*[=:][ \t]*|\s+value:[ \t]*|\s+(?=valueFrom)|[ \t]+)"


class Layer(IntEnum):
    """Where a node takes a flag from. A higher layer wins."""

    FILE = 0
    ENVIRONMENT = 1
    COMMAND_LINE = 2


_SPELLINGS = {
    Layer.FILE: re.compile(rf"""^[ \t]*["']?(\w+(?:-\w+)+)["']?[ \t]*[:=][ \t]*{_VALUE}""", re.MULTILINE),
    Layer.ENVIRONMENT: re.compile(rf"""\b(AVAGO_\w+)["']?{_ASSIGN}{_VALUE}"""),
    Layer.COMMAND_LINE: re.compile(rf"""(?<![\w-])(--[a-z][\w-]*)(?:=|["',\s\\]+(?:- +)?(?!-)){_VALUE}"""),
}


@dataclass(frozen=True)
class Flag:
    name: str
    """As in a node's config file: snow-sample-size."""
    written: str
    value: Any
    layer: Layer
    source: str


@dataclass(frozen=True)
class SubnetFile:
    """If it came keyed by subnet id, `keyed` has every subnet's config and `subnet` is the id of this one."""

    source: str
    document: dict[str, Any]
    keyed: dict[str, Any] | None = None
    subnet: str | None = None
    base64: bool = False


@dataclass(frozen=True)
class NodeFile:
    """`document` is there if the file is JSON, and `subnet` if it holds subnet-config-content."""

    source: str
    flags: list[Flag]
    document: dict[str, Any] | None = None
    subnet: SubnetFile | None = None


def read_config_file(path: Path, subnet: str | None) -> SubnetFile | NodeFile:
    """`subnet` chooses among configs that are keyed by subnet id."""
    source = str(path)
    with path.open("rb") as file:
        content = file.read(MAX_CONFIG_BYTES + 1)
    if len(content) > MAX_CONFIG_BYTES:
        raise InputError(f"{source}: it is over {MAX_CONFIG_BYTES >> 20} MiB, too large for a config")
    text = _decode(content, source)
    start = text.strip()
    if _BASE64_OBJECT.fullmatch(start):
        return _from_content(start, source, subnet)
    if path.suffix.lower() != ".json" and (start[:1] not in "{[" or _TOML_TABLE.match(start)):
        flags = _text_flags(text, source)
        return _node_file(source, [*_embedded_flags(flags, source), *flags], None, subnet)
    return _from_json(parse_json(text, source), source, subnet)


def _decode(content: bytes, source: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: byte {error.start + 1} is not UTF-8. Save it as UTF-8.") from None


def _from_json(document: Any, source: str, subnet: str | None) -> SubnetFile | NodeFile:
    if not isinstance(document, dict) or {"jsonrpc", "result", "validators"} & document.keys():
        raise InputError(f"{source}: it is not a subnet or node config. Validators go after --validators.")
    if document and all(_SUBNET_ID.fullmatch(key) for key in document):
        return _choose(document, source, subnet)
    names = {key.lower() for key in document}
    if names & {key.lower() for key in SUBNET_KEYS}:
        # Beside a subnet's keys, any other key with a dash is a mistake in a subnet config.
        is_node = any(map(_NODE_FLAG.match, names)) and not _SUBNET_ID.fullmatch(Path(source).stem)
    else:
        is_node = any("-" in name for name in names)
    return node_file(document, source, subnet) if is_node else SubnetFile(source, document)


def node_file(document: dict[str, Any], source: str, subnet: str | None) -> NodeFile:
    return _node_file(source, _json_flags(document, source), document, subnet)


def _json_flags(document: dict[str, Any], source: str) -> list[Flag]:
    flags = [Flag(key.lower(), key, value, Layer.FILE, source) for key, value in members(document)]
    return [flag for flag in flags if flag.value is not None]


def _node_file(
    source: str, flags: list[Flag], document: dict[str, Any] | None, subnet: str | None
) -> NodeFile:
    contents = [flag.value for flag in flags if flag.name == CONTENT_FLAG and flag.value]
    inner = _from_content(str(contents[-1]), f"{source} ({CONTENT_FLAG})", subnet) if contents else None
    return NodeFile(source, flags, document, inner)


def _text_flags(text: str, source: str) -> list[Flag]:
    """The flags in YAML, TOML, an environment file, a unit file or a script, lowest layer first."""
    text = _COMMENT.sub("", text)
    flags = [
        Flag(_flag_name(written, layer), written, value, layer, source)
        for layer, spelling in _SPELLINGS.items()
        for written, value in spelling.findall(text)
        if value
    ]
    if not flags:
        raise InputError(f"{source}: it is not JSON, and holds no node flags or AVAGO_ variables")
    seen: dict[tuple[str, Layer], str] = {}
    for flag in (flag for flag in flags if flag.name.startswith(_CONSENSUS_FLAGS)):
        if flag.value.startswith(("$", "{", "|", ">", "valueFrom")):
            raise InputError(f"{source}: {flag.written} is not written out ({flag.value}). Give its value.")
        if seen.setdefault((flag.name, flag.layer), flag.value) != flag.value:
            raise InputError(
                f"{source}: {flag.written} has more than one value. If the file describes several nodes, "
                "give one file for each."
            )
    return flags


def _embedded_flags(flags: list[Flag], source: str) -> list[Flag]:
    """The flags of a node config that is passed as base64."""
    contents = [flag.value for flag in flags if flag.name == _NODE_CONTENT_FLAG]
    if not contents:
        return []
    source = f"{source} ({_NODE_CONTENT_FLAG})"
    text = _from_base64(contents[-1], source)
    if text.lstrip().startswith("{"):
        return _json_flags(parse_json(text, source), source)
    return _text_flags(text, source)


def _flag_name(written: str, layer: Layer) -> str:
    if layer is Layer.ENVIRONMENT:
        return written.removeprefix("AVAGO_").replace("_", "-").lower()
    return written.lower() if layer is Layer.FILE else written.removeprefix("--")


def _from_base64(encoded: str, source: str) -> str:
    try:
        content = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError as error:
        raise InputError(f"{source}: not valid base64 ({error})") from None
    return _decode(content, source)


def _from_content(encoded: str, source: str, subnet: str | None) -> SubnetFile:
    return replace(_choose(parse_json(_from_base64(encoded, source), source), source, subnet), base64=True)


def _choose(configs: Any, source: str, subnet: str | None) -> SubnetFile:
    if not isinstance(configs, dict) or not all(
        isinstance(config, dict) and key not in SUBNET_KEYS for key, config in configs.items()
    ):
        raise InputError(f"{source}: expected an object of subnet configs, keyed by subnet id")
    if not configs:
        return SubnetFile(source, {}, configs, subnet)
    if subnet is None and len(configs) == 1:
        subnet = next(iter(configs))
    if subnet not in configs:
        problem = f"has no config for {subnet}" if subnet else f"holds {len(configs)} subnets' configs"
        raise InputError(f"{source}: it {problem}. Choose one with --subnet: {', '.join(list(configs)[:5])}")
    return SubnetFile(source, configs[subnet], configs, subnet)
