"""`snowray reproduce`: the Ray paper's claims, measured."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import OK, Json, Threads, check_page, show
from snowray.finality.parameters import check_count


def reproduce(
    *,
    report: Annotated[Path, Parameter(help="The page with the plots.")] = Path("snowray-paper.html"),
    seed: Annotated[int, Parameter(help="One seed gives the same results every time.")] = 0,
    threads: Threads = None,
    json: Json = False,
) -> int:
    """Recompute the Ray paper's claims, as published and with ray-bft."""
    from snowray.design.lockstep.engine import thread_count
    from snowray.design.paper.bft_measure import measure_bft
    from snowray.design.paper.bft_report import bft_claims
    from snowray.design.paper.measure import measure
    from snowray.design.paper.report import claims, paper_report
    from snowray.render.terminal import progress

    check_page(report)
    with progress("measuring") as bar:
        found = measure(check_count("seed", seed, 0, 2**64 - 1), thread_count(threads), bar)
    with progress("playing ray-bft") as bar:
        bft = measure_bft(seed, bar)
    published = claims(found)
    fields = {
        "claims": published,
        "rounds": found.rounds,
        "forks": found.forks,
        "seed": seed,
        "ray_bft": {"claims": bft_claims(published, found, bft), **vars(bft)},
    }
    show(paper_report(found, bft, seed, report), fields, json=json, page=report)
    return OK
