"""Adaptive finality for Snow-family consensus. The names in `__all__` are the public API."""

# The command cannot catch Ctrl-C until this file has run, so it imports nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from snowray.audit.findings.run import audit_chain
    from snowray.audit.tune.run import tune_chain
    from snowray.design.lockstep.adversary import Adversary, View
    from snowray.design.lockstep.run import simulate
    from snowray.design.sweep.run import sweep
    from snowray.design.wan.run import wan
    from snowray.errors import InputError
    from snowray.finality.async_certificate import AsyncCertificate
    from snowray.finality.bft_certificate import BftCertificate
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
    from snowray.inputs.validators import read_validators
    from snowray.recordings import replay

__all__ = [
    "Adversary",
    "AsyncCertificate",
    "BftCertificate",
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
    "audit_chain",
    "certify",
    "derived_threshold",
    "error_bound",
    "estimator_bias",
    "estimator_variance",
    "make_rule",
    "printed_error_bound",
    "read_validators",
    "replay",
    "simulate",
    "sweep",
    "tune_chain",
    "wan",
]

# Loaded on first use, so that `snowray --help` does not wait for numpy.
_HOMES = {
    "errors": ["InputError"],
    "finality.async_certificate": ["AsyncCertificate"],
    "finality.bft_certificate": ["BftCertificate"],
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
    "design.lockstep.run": ["simulate"],
    "design.sweep.run": ["sweep"],
    "design.wan.run": ["wan"],
    "inputs.validators": ["read_validators"],
    "recordings": ["replay"],
    "audit.findings.run": ["audit_chain"],
    "audit.tune.run": ["tune_chain"],
}


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"snowray.{home}"), name)
    raise AttributeError(f"module 'snowray' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
