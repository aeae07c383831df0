"""The names by which a consensus setting shows in a file, however its owner's tooling spells them."""

import re

SUBNET_CONTENT = "subnet-config-content"
NODE_CONTENT = "config-file-content"
NODE_CONTENT_TYPE = "config-file-content-type"
ENVIRONMENT_PREFIX = "AVAGO_"
# The current name, and the one before v1.10.2.
SYBIL_SWITCHES = ("sybil-protection-enabled", "staking-enabled")
SYBIL_WEIGHTS = ("sybil-protection-disabled-weight", "staking-disabled-weight")

PRIMARY_NETWORK = "11111111111111111111111111111111LpoYY"
SUBNET_ID = re.compile(r"(?<![\w-])[1-9A-HJ-NP-Za-km-z]{32,60}(?!\w)")
NODE_PROGRAM = re.compile(r"avalanchego|metalgo")

# How the flags that nearly every node config has begin. Snow's are left out: they stray into subnet configs.
NODE_FLAG = re.compile(
    r"(acp|api|benchlist|bootstrap|chain|config|consensus|data|db|fd|genesis|health|http|index|log|network"
    r"|partial|plugin|profile|proposervm|public|staking|subnet|sybil|system|throttler|tracing|track|vm"
    r"|whitelisted)-[a-z0-9-]+"
)

# Deliberately loose: whatever matches must be either read or refused. A dash stands for any separator or
# none, so that this finds snow-sample-size, node_snow_sample_size and snowSampleSize alike.
MENTION = re.compile(
    r"""(?:snow|consensus|avalanchego|avago)-(?:
        sample-size | (?:preference-|confidence-)?quorum-size | (?:virtuous-|rogue-)?commit-threshold
        | concurrent-repolls | optimal-processing | max-(?:time-)?processing | (?:k|alpha|beta)(?![a-z]))
    | snow[_\x2d](?:\$|\{\{) | avago_snow(?!\w)
    | (?:consensus|snow|snowball|simplex)-param(?:eter)?s
    | alpha-(?:preference|confidence) | beta-(?:virtuous|rogue)
    | sybil-protection-(?:enabled|disabled-weight) | staking-(?:enabled|disabled-weight)
    | (?:subnet|net)-config-content | (?<!db[_\x2d])(?<!db)config-file-content(?!-type)
    """.replace("-", r"[-_.]?"),
    re.IGNORECASE | re.VERBOSE,
)

_LUX = re.compile(
    r"luxd(_\w+)?|lux_(consensus|snow|config|net)_\w+|net-config-(content|dir)|track-(all-)?chains"
    r"|consensus-(sample-size|[a-z-]*quorum-size|[a-z-]*commit-threshold|concurrent-repolls"
    r"|optimal-processing|max-(time-)?processing)",
    re.IGNORECASE,
)
LUX_DECLINED = (
    "belongs to Lux's node (luxd), and avalanchego does not read it. Lux has its own consensus and "
    "defaults, which Snowray does not model."
)


def is_setting(flag: str) -> bool:
    """Whether a node flag bears on consensus. A misspelled `snow-` flag counts, so that it is reported."""
    return flag.startswith("snow-") or flag in (SUBNET_CONTENT, NODE_CONTENT, *SYBIL_SWITCHES, *SYBIL_WEIGHTS)


def is_node_flag(flag: str) -> bool:
    return is_setting(flag) or bool(NODE_FLAG.fullmatch(flag))


def is_lux(name: str) -> bool:
    return bool(_LUX.fullmatch(name.removeprefix("--")))


def variable_flag(variable: str) -> str:
    """The flag that an AVAGO_ variable sets."""
    return variable.removeprefix(ENVIRONMENT_PREFIX).replace("_", "-").lower()


def subnet_named_in(text: str) -> str | None:
    """The last subnet id in a key or a path."""
    found: list[str] = SUBNET_ID.findall(text)
    return found[-1] if found else None
