"""`snowray wan`: whole networks on a timed network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from snowray.cli.options import OK, Json, Page, Share, Shared, check_page, check_plot, save_plot, show
from snowray.design.wan.scenario import WanScenario
from snowray.finality.parameters import DEFAULT_HORIZON


@Parameter(name="*", group="Network and rule")
@dataclass(frozen=True, kw_only=True)
class _Shared(Shared):
    """The flags about rounds are still parsed, so that they are refused with a reason."""

    k: Annotated[int | None, Parameter(name="--k", help="snowflake: draws in a poll. Default: 20.")] = None
    max_faulty: Annotated[
        Share,
        Parameter(help="The share of stake that may lie. Default: 1/3 for ray-bft, 0.2 for ray-async."),
    ] = None
    model: Annotated[Literal["timely", "any-delay", "async", "bft"], Parameter(show=False)] = "async"
    horizon: Annotated[int, Parameter(show=False)] = DEFAULT_HORIZON


_DEFAULT_SCENARIO, _DEFAULT_SHARED = WanScenario(), _Shared()


def wan(
    *,
    rule: Annotated[
        tuple[str, ...],
        Parameter(
            help="ray-bft, ray-async, snowflake or snowflake-tuned. Repeatable. Default: ray-async.",
            show_default=False,
        ),
    ] = ("ray-async",),
    scenario: Annotated[WanScenario, Parameter(name="*", group="Scenario")] = _DEFAULT_SCENARIO,
    plot: Annotated[Path | None, Parameter(help="Draw finality against time, as .png, .svg or .pdf.")] = None,
    report: Page = None,
    json: Json = False,
    shared: _Shared = _DEFAULT_SHARED,
) -> int:
    """Time finality on a simulated wide-area network: seconds, messages and bytes."""
    from snowray.design.wan import run

    check_page(report)
    check_plot(plot)
    found = run.wan(rule=rule, **vars(scenario), **shared.flags())
    if plot is not None:
        save_plot(found.figure(), plot)
    show(found.report(), found.fields(), json=json, page=report)
    return OK
