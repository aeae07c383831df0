"""A config with new consensus parameters in the spelling of its release, and everything else kept."""

import base64
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from snowray.audit.config.effective import Config, resolve
from snowray.audit.config.files import node_file
from snowray.audit.config.names import NODE_CONTENT, PRIMARY_NETWORK, SUBNET_CONTENT
from snowray.audit.config.parts import NodeFile, SubnetFile
from snowray.audit.config.releases import BLOCKS, SETTINGS, Release, settings, subnet_keys
from snowray.errors import InputError
from snowray.inputs.documents import members
from snowray.render.paths import check_folder_of

_NEW = "the new config"
_REPLACED = [s for s in SETTINGS if s.key.startswith(("k", "alpha", "beta", "concurrent"))]
_ENCODER = msgspec.json.Encoder(decimal_format="number")


@dataclass(frozen=True)
class Edit:
    text: str
    config: Config
    """What a node reads from `text`."""
    excerpt: dict[str, Any]
    """The part that is fit to print. The rest of a node config can hold private keys."""
    replaces: str | None
    """The given file whose other keys `text` keeps."""
    is_node_config: bool = False


def with_parameters(config: Config, numbers: Mapping[str, int]) -> Edit:
    """`numbers` has k, alphaPreference, alphaConfidence, beta and concurrentRepolls.

    A subnet config keeps its wrapping, and a lone JSON node config stays a node config. Anything else
    becomes a subnet config, which changes no other chain.
    """
    new = _spelled(numbers, config)
    old = config.subnet_file
    if old is None and len(config.node_files) == 1 and (lone := config.node_files[0]).document is not None:
        names = {setting.key: setting.flag for setting in settings(config.release)}
        flags = {names[key]: number for key, number in new.items()}
        document = _without(lone.document, {setting.flag for setting in _REPLACED}) | flags
        read = resolve(None, [node_file(document, _NEW)], config.release)
        return Edit(_json(document), read, flags, lone.source, is_node_config=True)
    if old and old.subnet == PRIMARY_NETWORK:
        raise InputError(
            f"{old.source}: the Primary Network reads no subnet config, so there is none to write. "
            "Give the node's JSON config, or choose a subnet with --subnet."
        )
    document = _subnet_document(old.document if old else {}, new, config.release)
    holder = next((file for file in config.node_files if old and file.source == old.within), None)
    outer = holder.document if holder and old and old.base64 else None
    rewritten = holder if outer is not None else None
    inherited = NodeFile(
        " with ".join(file.source for file in config.node_files),
        [flag for flag in config.flags.values() if flag.name not in (SUBNET_CONTENT, NODE_CONTENT)],
        problems=[
            problem for file in config.node_files if file is not rewritten for problem in file.problems
        ],
    )
    nodes = [inherited] if config.node_files else []
    read = resolve(SubnetFile(_NEW, document), nodes, config.release, started=config.started)
    text = _wrapped(document, old) if old else _json(document)
    if holder and outer is not None:
        outer = _without(outer, {SUBNET_CONTENT}) | {SUBNET_CONTENT: text.strip()}
        return Edit(_json(outer), read, document, holder.source, is_node_config=True)
    return Edit(text, read, document, old.source if old and old.within is None else None)


def one_line(document: dict[str, Any]) -> str:
    return msgspec.json.format(_ENCODER.encode(document), indent=0).decode()


def _json(document: dict[str, Any]) -> str:
    return msgspec.json.format(_ENCODER.encode(document)).decode() + "\n"


def _wrapped(document: dict[str, Any], old: SubnetFile) -> str:
    if old.keyed is None:
        return _json(document)
    if old.subnet is None:
        raise InputError(f"{old.source}: it names no subnet. Give the id with --subnet.")
    keyed = old.keyed | {old.subnet: document}
    return base64.b64encode(_ENCODER.encode(keyed)).decode() + "\n" if old.base64 else _json(keyed)


def check_output(path: Path, *, force: bool) -> None:
    """Refuse a path that `write_edit` would, before the work is done."""
    check_folder_of(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: it is not a file")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or add --force to replace it.")


def write_edit(edit: Edit, path: Path, given: list[Path], *, force: bool) -> None:
    """A file is replaced in one step, and a `given` input only by an edit that keeps the rest of it."""
    if not (force and path.exists()):
        path.touch(0o600 if edit.is_node_config else 0o666, exist_ok=False)
        path.write_text(edit.text, encoding="utf-8")
        return
    keeps_it = edit.replaces is not None and path.samefile(edit.replaces)
    if not keeps_it and any(one.exists() and path.samefile(one) for one in given):
        raise InputError(f"{path}: the new config would not keep what this input holds. Choose another name.")
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        draft.write_text(edit.text, encoding="utf-8")
        shutil.copymode(target, draft)
        draft.replace(target)


def _spelled(numbers: Mapping[str, int], config: Config) -> dict[str, int]:
    beta = numbers["beta"]
    every = {**numbers, "betaVirtuous": beta, "betaRogue": beta}
    keys = [setting.key for setting in settings(config.release)]
    if "alphaConfidence" not in keys:
        every["alpha"] = numbers["alphaConfidence"]
    return {key: every[key] for key in keys if key in every}


def _without(document: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    lowered = {key.lower() for key in keys}
    return {key: value for key, value in document.items() if key.lower() not in lowered}


def _subnet_document(old: dict[str, Any], new: dict[str, int], release: Release) -> dict[str, Any]:
    snow_blocks = {name.lower(): name for name in BLOCKS[:2]}
    # Every release reads consensusParameters, so it is the name to use unless the file has the newer one.
    name = BLOCKS[0]
    block: dict[str, Any] = {}
    for key, value in members(old):
        if key.lower() in snow_blocks and isinstance(value, dict):
            block |= _without(value, {setting.key for setting in _REPLACED} | {"snowballParameters"})
            name = snow_blocks[key.lower()] if snow_blocks[key.lower()] in subnet_keys(release) else name
    kept = _without(old, set(snow_blocks))
    return {key: kept.get(key) for key in old if key in kept or key == name} | {name: new | block}
