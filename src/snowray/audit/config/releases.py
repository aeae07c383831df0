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
SPLIT_ALPHA = Release(1, 10, 12)
ONE_BETA = Release(1, 11, 5)
POLLING_GATE = Release(1, 11, 12)
SNOW_BLOCK = Release(1, 14, 2)
NEWEST = SNOW_BLOCK
_FUTURE = Release(2, 0, 0)

DURATION = "maxItemProcessingTime"


class Setting(NamedTuple):
    """A key of a subnet config's consensus block, and the node flag that it inherits from."""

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
    Setting("betaVirtuous", "snow-virtuous-commit-threshold", 15, removed=Release(1, 10, 0)),
    Setting("betaVirtuous", "snow-virtuous-commit-threshold", 20, Release(1, 10, 0), ONE_BETA),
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
_RETIRED = re.compile(
    r"(app)?gossip.*|minpercentconnectedstakehealthy|mixedquery.*|parents|batchsize"
    r"|snow-(avalanche|mixed-query)-.*",
    re.IGNORECASE,
)


def parse_release(text: str | None) -> Release:
    """A version as `avalanchego --version` or info.getNodeVersion gives it. None is the newest known."""
    if text is None:
        return NEWEST
    found = re.match(r"\s*(?:[a-z]+/)?v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})(?!\d)", text, re.IGNORECASE)
    if not found:
        raise InputError(f"--node-version must have three numbers, such as {NEWEST}, not {text!r}")
    release = Release(*map(int, found.groups()))
    if not OLDEST <= release < _FUTURE:
        raise InputError(f"--node-version must be a v1 release from {OLDEST} on, not {release}")
    return release


def settings(release: Release) -> list[Setting]:
    return [setting for setting in SETTINGS if setting.since <= release < setting.removed]


def subnet_keys(release: Release) -> list[str]:
    """The keys that this release reads at the top of a subnet config."""
    unread = ["proposerMinBlockDelay"] if release >= SNOW_BLOCK else BLOCKS[1:]
    return [key for key in SUBNET_KEYS if key not in unread]


def may_read_retired(name: str, release: Release) -> bool:
    return release < Release(1, 12, 0) and bool(_RETIRED.fullmatch(name))
