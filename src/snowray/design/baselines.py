"""What to say when the rules that have published parameters run with another k."""

from collections.abc import Iterable

from snowray.design.plugins import is_plugin
from snowray.finality.parameters import PUBLISHED_K
from snowray.finality.rules import rule_class
from snowray.finality.rules.ray import Ray
from snowray.finality.rules.snowflake_plus import SnowflakePlus


def changed_k_notes(runs: Iterable[tuple[str, int]]) -> list[str]:
    """One note or none, from the name and the k of each rule that ran."""
    changed = dict.fromkeys(
        name
        for name, k in runs
        if k != PUBLISHED_K and not is_plugin(name) and rule_class(name) not in (Ray, SnowflakePlus)
    )
    if not changed:
        return []
    return [
        f"--k changes the baselines too: {' and '.join(changed)} did not run with the published "
        f"k = {PUBLISHED_K}. The default quorums scale with k, and the default beta does not."
    ]
