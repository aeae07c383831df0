"""`snowray certify`: a proven bound on forks, and what it costs."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import DEFAULT_SHARED, NO, OK, Json, Shared, show

_SURVIVE = (
    "Find the least k that keeps finalizing through this outage: a number of the largest validators (2), a "
    "share of stake (20%), or a validator's or owner's name. Repeatable."
)


def certify(
    *,
    survive: Annotated[Sequence[str], Parameter(help=_SURVIVE, show_default=False)] = (),
    json: Json = False,
    shared: Shared = DEFAULT_SHARED,
) -> int:
    """Prove a bound on forks for your stakes, and forecast what finality costs.

    Without --k or --survive, takes the least k that is forecast to finalize in 3 rounds with no dissent, and
    in 12 with half of max-faulty dissenting. With --model async it certifies ray-async, which has no rounds
    and sizes its own polls. Exits 1 if there is no certificate, or if the outage stops the chain.
    """
    from snowray.design.certify.run import certification

    found = certification(shared.read_validators(), survive, shared.flags())
    show(found.report, found.fields, json=json)
    return OK if found.passed else NO
