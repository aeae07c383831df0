"""`snowray certify`: a proven bound on forks, and what it costs."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import DEFAULT_SHARED, NO, OK, SURVIVE_HELP, Json, Shared, show


def certify(
    *,
    survive: Annotated[Sequence[str], Parameter(help=SURVIVE_HELP, show_default=False)] = (),
    sampling: Annotated[
        bool,
        Parameter(help="Models bft and async: certify a chain that may sample in place of exact quorums."),
    ] = False,
    json: Json = False,
    shared: Shared = DEFAULT_SHARED,
) -> int:
    """Prove a bound on forks for your stakes, and forecast what finality costs.

    Without --k, takes the least k that is forecast to finalize in 3 rounds with no dissent, and in 12 with
    half of max-faulty dissenting. With --survive it takes the least k that is forecast to finalize within
    100 rounds during that outage. With --model bft it certifies ray-bft, and with --model async it certifies
    ray-async. They size their own samples, and a chain that takes none cannot fork at all.

    Exits 1 if there is no certificate, or if the outage stops the chain.
    """
    from snowray.design.certify.run import certification

    found = certification(shared.read_validators(), survive, shared.flags(), sampling=sampling)
    show(found.report, found.fields, json=json)
    return OK if found.passed else NO
