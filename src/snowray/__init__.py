"""Adaptive finality for Snow-family consensus. The names in `__all__` are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from snowray.design.lockstep.adversary import Adversary, View
    from snowray.errors import InputError
    from snowray.finality.bounds import error_bound, estimator_bias, estimator_variance, printed_error_bound
    from snowray.finality.certificate import Certificate, NoCertificateError, certify
    from snowray.finality.estimator import Estimator
    from snowray.finality.rules import make_rule
    from snowray.finality.rules.base import Rule, RuleOptions
    from snowray.finality.rules.ray import Ray
    from snowray.finality.rules.ray_paper import RayPaper, derived_threshold
    from snowray.finality.rules.snowball import Snowball
    from snowray.finality.rules.snowflake import Snowflake
    from snowray.finality.rules.snowflake_plus import SnowflakePlus
    from snowray.finality.rules.static import Static

__all__ = [
    "Adversary",
    "Certificate",
    "Estimator",
    "InputError",
    "NoCertificateError",
    "Ray",
    "RayPaper",
    "Rule",
    "RuleOptions",
    "Snowball",
    "Snowflake",
    "SnowflakePlus",
    "Static",
    "View",
    "certify",
    "derived_threshold",
    "error_bound",
    "estimator_bias",
    "estimator_variance",
    "make_rule",
    "printed_error_bound",
]

# Loaded on first use, so that `snowray --help` does not wait for numpy.
_HOMES = {
    "errors": ["InputError"],
    "finality.bounds": ["error_bound", "estimator_bias", "estimator_variance", "printed_error_bound"],
    "finality.certificate": ["Certificate", "NoCertificateError", "certify"],
    "finality.estimator": ["Estimator"],
    "finality.rules": ["make_rule"],
    "finality.rules.base": ["Rule", "RuleOptions"],
    "finality.rules.ray": ["Ray"],
    "finality.rules.ray_paper": ["RayPaper", "derived_threshold"],
    "finality.rules.snowball": ["Snowball"],
    "finality.rules.snowflake": ["Snowflake"],
    "finality.rules.snowflake_plus": ["SnowflakePlus"],
    "finality.rules.static": ["Static"],
    "design.lockstep.adversary": ["Adversary", "View"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"snowray.{home}"), name)
    raise AttributeError(f"module 'snowray' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
