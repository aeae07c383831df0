"""The flags and exit statuses that commands share."""

import shlex
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from snowray.finality import parameters

if TYPE_CHECKING:
    from snowray.finality.rules.base import RuleOptions
    from snowray.finality.stakes import Stakes
    from snowray.render.content import Report

OK, NO, BAD_INPUT = 0, 1, 2

command_line: ContextVar[list[str]] = ContextVar("command_line")

Json = Annotated[bool, Parameter(help="Print one JSON object instead of the summary.")]
Subnet = Annotated[
    str | None, Parameter(help="Which subnet's validators, from a node or a reply with several.")
]
Threads = Annotated[int | None, Parameter(help="Threads to play trials on. Default: every core.")]
Page = Annotated[Path | None, Parameter(help="Also write the results as one offline page, FILE.html.")]


@Parameter(name="*", group="Network and rule")
@dataclass(frozen=True, kw_only=True)
class Shared:
    validators: Annotated[
        str, Parameter(help="A count of equal validators, a file of stakes, or the URL of your node.")
    ] = str(parameters.DEFAULT_VALIDATORS)
    subnet: Subnet = None
    k: Annotated[
        int | None, Parameter(name="--k", help="Draws in a poll. Each rule has its own default.")
    ] = None
    max_faulty: Annotated[float, Parameter(help="The share of stake that may lie, crash or be late.")] = (
        parameters.DEFAULT_MAX_FAULTY
    )
    bits: Annotated[float, Parameter(help="A decision forks with probability at most 2^-BITS.")] = (
        parameters.DEFAULT_BITS
    )
    model: Annotated[Literal["timely", "any-delay"], Parameter(help="The timing that safety may assume.")] = (
        "timely"
    )
    horizon: Annotated[int, Parameter(help="The rounds of one decision that the certificate covers.")] = (
        parameters.DEFAULT_HORIZON
    )
    eta: Annotated[float, Parameter(help="The weight of the newest poll in the estimate.")] = (
        parameters.DEFAULT_ETA
    )
    alpha_preference: Annotated[
        int | None, Parameter(help="Baselines: draws that change the preference.")
    ] = None
    alpha_confidence: Annotated[int | None, Parameter(help="Baselines: draws that make a poll good.")] = None
    beta: Annotated[int | None, Parameter(help="Baselines: good polls that finalize.")] = None

    def rule_options(self, stakes: "Stakes") -> "RuleOptions":
        from snowray.finality.rules.base import RuleOptions

        flags = {name: value for name, value in vars(self).items() if name not in ("validators", "subnet")}
        return RuleOptions(stakes=stakes, **flags)


DEFAULT_SHARED = Shared()


def check_page(page: Path | None) -> None:
    """Call before the work, so that a mistyped path does not waste it."""
    if page is not None:
        from snowray.render.page import check_page_path

        check_page_path(page)


def check_plot(plot: Path | None) -> None:
    if plot is not None:
        from snowray.render.figure import check_plot_path

        check_plot_path(plot)


def show(report: "Report", fields: object, *, json: bool, page: Path | None = None) -> None:
    """Write the page if one is wanted, then print the summary or its JSON `fields`."""
    from snowray.render.terminal import print_json, print_report

    if page is not None:
        from snowray.inputs.text import without_secrets
        from snowray.render.page import write_page

        write_page(report, page, shlex.join(map(without_secrets, command_line.get())))
    if json:
        print_json(fields)
    else:
        print_report(report)
