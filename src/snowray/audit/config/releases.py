"""Which consensus settings each release of avalanchego reads, and under which names."""

import re
from typing import NamedTuple

from snowray.errors import InputError


class Release(NamedTuple):
    major: int
    minor: int
    patch: int

    def __str__(self) -> str:
        return f"v{self.major}.{self.minor}.{self.patch}"


OLDEST = Release(1, 9, 0)
SHARED_BETA_FLAG = Release(1, 10, 0)
SYBIL_NAMES = Release(1, 10, 2)
HISTORY_KEY = Release(1, 10, 10)
SPLIT_ALPHA = Release(1, 10, 12)
COMMIT_FLAG = Release(1, 10, 18)
NO_STAKING_NAMES = Release(1, 11, 0)
ONE_BETA = Release(1, 11, 5)
POLLING_GATE = Release(1, 11, 12)
SNOW_BLOCK = Release(1, 14, 2)
NEWEST = SNOW_BLOCK
"""The newest release whose source these rules were checked against."""
_FUTURE = Release(2, 0, 0)

DURATION = "maxItemProcessingTime"
VIRTUOUS_FLAG = "snow-virtuous-commit-threshold"


class Setting(NamedTuple):
    """A key of a subnet config's consensus block, and a node flag that it inherits from.

    Where two flags set one key, the later in `SETTINGS` wins.
    """

    key: str
    flag: str
    default: int | None
    since: Release = OLDEST
    removed: Release = _FUTURE


SETTINGS = (
    Setting("k", "snow-sample-size", 20),
    Setting("alpha", "snow-quorum-size", 15, removed=SPLIT_ALPHA),
    Setting("alpha", "snow-quorum-size", None, since=SPLIT_ALPHA),
    Setting("alphaPreference", "snow-preference-quorum-size", 15, since=SPLIT_ALPHA),
    Setting("alphaConfidence", "snow-confidence-quorum-size", 15, since=SPLIT_ALPHA),
    Setting("beta", "snow-commit-threshold", 20, since=ONE_BETA),
    Setting("betaVirtuous", VIRTUOUS_FLAG, 15, removed=SHARED_BETA_FLAG),
    Setting("betaVirtuous", "snow-commit-threshold", 20, COMMIT_FLAG, ONE_BETA),
    Setting("betaVirtuous", "snow-rogue-commit-threshold", 20, SHARED_BETA_FLAG, ONE_BETA),
    Setting("betaRogue", "snow-commit-threshold", 20, COMMIT_FLAG, ONE_BETA),
    Setting("betaRogue", "snow-rogue-commit-threshold", 20, removed=ONE_BETA),
    Setting("concurrentRepolls", "snow-concurrent-repolls", 4),
    Setting("optimalProcessing", "snow-optimal-processing", 10),
    Setting("maxOutstandingItems", "snow-max-processing", 256),
    Setting(DURATION, "snow-max-time-processing", 30 * 10**9),
)

BLOCKS = ("consensusParameters", "snowParameters", "simplexParameters")
SUBNET_KEYS = (
    *BLOCKS,
    "validatorOnly",
    "allowedNodes",
    "proposerNumHistoricalBlocks",
    "proposerMinBlockDelay",
)

# These went one by one during v1.10 and v1.11. They have no part in any figure here.
RETIRED = re.compile(
    r"(app)?gossip.*|minpercentconnectedstakehealthy|mixedquery.*|parents|batchsize"
    r"|snow-(avalanche|mixed-query)-.*",
    re.IGNORECASE,
)
_INSTALLED = re.compile(
    r"""(?:avalanchego|avago)(?:[-_]?(?:version|tag|linux-\w{5}))?["':= -]{1,5}"""
    r"v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})",
    re.IGNORECASE,
)


def parse_release(text: str | None) -> Release:
    """A version as `avalanchego --version` or info.getNodeVersion gives it. None is the newest known."""
    if text is None:
        return NEWEST
    found = re.match(r"\s*(?:[a-z]+/)?v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})(?!\d)", text, re.IGNORECASE)
    if not found:
        raise InputError(f"--node-version must have three numbers, such as {NEWEST}, not {text!r}")
    if text.strip().lower().startswith("lux"):
        raise InputError(f"--node-version {text!r} is Lux's node, whose consensus Snowray does not model")
    release = Release(*map(int, found.groups()))
    if not OLDEST <= release < _FUTURE:
        raise InputError(f"--node-version must be a v1 release from {OLDEST} on, not {release}")
    return release


def installed_release(text: str) -> Release | None:
    """The release that a deployment file names outside its comments, if it names just one that is known."""
    lines = (line.partition("#")[0] for line in text.split("\n"))
    named = {Release(*map(int, found)) for line in lines for found in _INSTALLED.findall(line)}
    return named.pop() if len(named) == 1 and OLDEST <= min(named) < _FUTURE else None


def settings(release: Release) -> list[Setting]:
    return [setting for setting in SETTINGS if setting.since <= release < setting.removed]


def subnet_keys(release: Release) -> list[str]:
    """The keys that this release reads at the top of a subnet config."""
    unread = ["proposerMinBlockDelay"] if release >= SNOW_BLOCK else [*BLOCKS[1:]]
    unread += ["proposerNumHistoricalBlocks"] * (release < HISTORY_KEY)
    return [key for key in SUBNET_KEYS if key not in unread]


def may_read_retired(name: str, release: Release) -> bool:
    return release < Release(1, 12, 0) and bool(RETIRED.fullmatch(name))
