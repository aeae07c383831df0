"""The flags and exit statuses that commands share."""

import shlex
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, Token

from snowray.cli.validators import DEFAULT_VALIDATOR_FLAGS, ValidatorFlags, Validators
from snowray.finality import parameters

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from snowray.inputs.validator_set import ValidatorSet
    from snowray.render.content import Report

OK, NO, BAD_INPUT = 0, 1, 2

command_line: ContextVar[list[str]] = ContextVar("command_line")

SURVIVE_HELP = (
    "An outage to survive: a number of the largest validators (2), a share of stake (20%), or a "
    "validator's or owner's name. Repeatable."
)
Json = Annotated[bool, Parameter(help="Print one JSON object instead of the summary.")]
Subnet = Annotated[
    str | None, Parameter(help="Which subnet's validators, from a node or a reply with several.")
]
Threads = Annotated[int | None, Parameter(help="Threads to play trials on. Default: every core.")]
Page = Annotated[Path | None, Parameter(help="Also write the results as one offline page, FILE.html.")]


def _share(_: object, tokens: Sequence[Token]) -> float | Fraction:
    from snowray.inputs.shares import read_share

    return read_share(tokens[0].keyword or "a share", tokens[0].value)


Share = Annotated[float | Fraction | None, Parameter(converter=_share, n_tokens=1, accepts_keys=False)]
"""A flag that takes 0.2 or 1/3, exactly. It is None when absent, since its default may depend on the rule."""


@Parameter(name="*", group="Network and rule")
@dataclass(frozen=True, kw_only=True)
class Shared:
    validators: Annotated[Validators, Parameter(show_default=lambda default: default[0])] = (
        str(parameters.DEFAULT_VALIDATORS),
    )
    subnet: Subnet = None
    k: Annotated[
        int | None, Parameter(name="--k", help="Draws in a poll, for every rule. Each has its own default.")
    ] = None
    max_faulty: Annotated[
        Share,
        Parameter(
            help="The share of stake that may lie, as 0.2 or 1/3. In the model timely, that includes stake "
            "that crashes or is late. Default: 0.2, or 1/3 in the model bft."
        ),
    ] = None
    bits: Annotated[float, Parameter(help="A decision forks with probability at most 2^-BITS.")] = (
        parameters.DEFAULT_BITS
    )
    model: Annotated[
        Literal["timely", "any-delay", "async", "bft"],
        Parameter(help="The timing that safety may assume. async and bft are for certify."),
    ] = "timely"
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
    reading: ValidatorFlags = DEFAULT_VALIDATOR_FLAGS

    def flags(self) -> dict[str, Any]:
        """The same values, as the keywords of the library's functions. An absent max-faulty is left out."""
        left_out = ("reading", "max_faulty") if self.max_faulty is None else ("reading",)
        return {name: value for name, value in vars(self).items() if name not in left_out} | vars(
            self.reading
        )

    def read_validators(self) -> "ValidatorSet":
        return self.reading.read(self.validators, self.subnet)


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


def save_plot(figure: "Figure", plot: Path) -> None:
    from snowray.render.figure import save_figure

    save_figure(figure, plot)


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
