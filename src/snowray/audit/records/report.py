"""A node's logs and scrapes as a summary, JSON and a plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from snowray.audit.records.log_summary import LOG_LEVEL_ADVICE, ChainLog, Draws, LogSummary, Range
from snowray.audit.records.scrape_summary import ChainActivity, ScrapeSummary
from snowray.render.content import Block, Report, Section, Severity, Table, Verdict, printable
from snowray.render.numbers import counted, percent, percent_down, percent_up, up

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SLOWEST = 5
_PLOTTED_CHAINS = 4
_STOPPED = Verdict(Severity.SERIOUS, "Stalled")
_LIARS = (
    "Low dissent is no reason to assume fewer liars or to lower max-faulty: a faulty validator that votes "
    "along is invisible until it strikes."
)
_LOG_ASSUMPTION = (
    "Dissent is measured against each poll's most named block. The low end counts only votes that the log "
    "proves to conflict with it. The high end counts every draw that is not known to agree: other-block, "
    "dropped and still waiting. A node closes a poll once it is settled, so even a unanimous chain has draws "
    "still waiting. The random-order range assumes that those were like the rest, and reads far too low if "
    "dissenters reply last."
)
# These records hold no whole polls, so there is no single estimate and no rule to run.
_NOT_REPLAYED: dict[str, object] = {"estimate": None, "upper_bound": None, "beta_star": None, "decisions": []}


def _span(span: Range | None) -> str:
    return f"{percent_down(span.low)} to {percent_up(span.high)}" if span else "-"


def _span_fields(span: Range | None) -> dict[str, float] | None:
    return span._asdict() if span else None


def _chain_name(name: str) -> str:
    return f"{name} chain" if name else "The chain"


def _draw_fields(draws: Draws, k: int) -> dict[str, object]:
    return {
        "agreeing": draws.agreeing,
        "other_block": draws.other_block,
        "ancestor": draws.ancestor,
        "conflicting": draws.conflicting,
        "dropped": draws.dropped(k),
        "waiting": draws.waiting,
        "dissent": _span_fields(draws.dissent(k) if draws.polls else None),
        "dissent_in_random_order": _span_fields(draws.dissent_in_random_order(k)),
    }


def _log_notes(summary: LogSummary, chains: Sequence[ChainLog]) -> list[str]:
    notes = list(summary.notes)
    if summary.damaged:
        notes.append(f"Left out as cut or damaged: {counted(summary.damaged, 'poll line')}.")
    if not any(chain.polls or chain.stops.ongoing for chain in chains):
        notes.append(f"The log has no polls, so it says nothing of dissent. {LOG_LEVEL_ADVICE}.")
    for chain in chains:
        name = _chain_name(chain.name)
        if summary.k is None and chain.polls:
            notes.append(
                f"{name}: k is taken as {chain.k}, and its largest poll shows {chain.most_draws} draws. "
                "Dropped draws are the rest of k, so pass --k if yours differs."
            )
        if chain.outlived:
            notes.append(f"{name}: {counted(chain.outlived, 'poll')} left out, as no block was undecided.")
        if chain.empty:
            notes.append(
                f"{name}: {counted(chain.empty, 'poll')} had no vote. Nobody answered, or the poll outlived "
                "its block."
            )
    return notes


def log_fields(summary: LogSummary, chains: Sequence[ChainLog]) -> dict[str, object]:
    return {
        "source": "log",
        "polls": sum(chain.polls for chain in chains),
        **_NOT_REPLAYED,
        "chains": [
            {
                "chain": chain.name,
                "k": chain.k,
                "polls": chain.polls,
                "outlived": chain.outlived,
                **_draw_fields(chain.draws, chain.k),
                "recent": {"polls": chain.recent().polls, **_draw_fields(chain.recent(), chain.k)},
                "accepted": chain.accepted,
                "rejected": chain.rejected,
                "waited_on": dict(chain.waited_on.most_common(_SLOWEST)),
                **chain.stops.fields(),
            }
            for chain in chains
        ],
        "damaged_lines": summary.damaged,
        "assumption": _LOG_ASSUMPTION,
        "notes": [*_log_notes(summary, chains), _LIARS],
    }


def _log_section(chain: ChainLog) -> Section:
    draws, k = chain.draws, chain.k
    heading = f"{_chain_name(chain.name)}: {counted(chain.polls, 'poll')} of k = {k:,}"
    if not draws.polls:
        return Section(heading, ["Every poll outlived its block."])
    fates = [
        ("Agreeing", draws.agreeing, "For the most named block, or a descendant"),
        ("Other block: conflicting", draws.conflicting, "For another branch: proven dissent"),
        ("Other block: ancestor", draws.ancestor, "For an earlier block of the same branch: proves nothing"),
        ("Other block: unplaced", draws.unplaced, "May be an ancestor or a descendant: the log does not say"),
        ("Dropped", draws.dropped(k), "Silent, lagging, or for a block already decided"),
        ("Still waiting", draws.waiting, "The poll closed first: unknown"),
    ]
    stretches = [("All", draws)]
    if (recent := chain.recent()).polls < draws.polls:
        stretches.append((f"Last {recent.polls}", recent))
    blocks: list[Block] = [
        Table(
            ["Draws", "Count", "Share", "Meaning"],
            [[name, f"{n:,}", percent(n / (k * draws.polls)), meaning] for name, n, meaning in fates],
        ),
        "",
        Table(
            ["Polls", "Dissent, in any order (exact limits)", "If replies come in random order (indicator)"],
            [[name, _span(d.dissent(k)), _span(d.dissent_in_random_order(k))] for name, d in stretches],
        ),
    ]
    if chain.accepted or chain.rejected:
        blocks += ["", f"Blocks: {chain.accepted:,} accepted, {chain.rejected:,} rejected."]
    if slowest := chain.waited_on.most_common(_SLOWEST):
        rows = [[validator, f"{n:,}"] for validator, n in slowest]
        blocks += ["", Table(["Most waited on (slow, silent or just large)", "Draws"], rows)]
    return Section(heading, blocks)


def log_line(chain: ChainLog) -> str:
    """The chain's latest polls, for a stream."""
    if chain.stops.ongoing:
        return printable(chain.stops.sentence(_chain_name(chain.name)))
    recent = chain.recent()
    span = _span(recent.dissent(chain.k) if recent.polls else None)
    name = printable(_chain_name(chain.name))
    return f"{name}, poll {chain.polls:,}: dissent {span} over the last {recent.polls}."


def _log_answer(chain: ChainLog, *, k_given: bool) -> str:
    draws, recent, k = chain.draws, chain.recent(), chain.k
    answer = f"{_chain_name(chain.name)}: dissent is in the range {_span(draws.dissent(k))}"
    if in_random_order := draws.dissent_in_random_order(k):
        answer += f", or {_span(in_random_order)} if replies come in random order"
    if recent.polls < draws.polls:
        answer += f". Over the last {recent.polls} polls the range is {_span(recent.dissent(k))}"
    if not k_given and chain.most_draws < k:
        answer += f". This takes k as {k}, though no poll shows over {chain.most_draws} draws: check --k"
    return answer + "."


def log_report(summary: LogSummary, chains: Sequence[ChainLog]) -> Report:
    answers = [_log_answer(chain, k_given=summary.k is not None) for chain in chains if chain.draws.polls]
    answers += [chain.stops.sentence(_chain_name(chain.name)) for chain in chains if chain.stops.last]
    findings = [found for chain in chains if (found := chain.stops.finding(_chain_name(chain.name)))]
    sections = [Section("When no polls were sent", findings)] if findings else []
    if polled := [chain for chain in chains if chain.polls]:
        sections += [*map(_log_section, polled), Section("What this assumes", [_LOG_ASSUMPTION, _LIARS])]
    return Report(
        "Polls in the node's log",
        " ".join(answers) or "No poll was about an undecided block, so the log says nothing of dissent.",
        [*sections, Section("Notes", _log_notes(summary, chains))],
        _STOPPED if any(chain.stops.ongoing for chain in chains) else None,
    )


def log_figure(chains: Sequence[ChainLog]) -> "Figure":
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    from snowray.render.figure import new_figure

    shown = chains[:_PLOTTED_CHAINS]
    figure, plots = new_figure(len(shown), share_x=False)
    for chain, plot in zip(shown, plots, strict=True):
        history = chain.history()
        edges = [0, *(poll for poll, _ in history)]
        layers = [
            ("Conflicting (the low end)", "C3", [d.conflicting for _, d in history]),
            ("Ancestor or unplaced", "C1", [d.ancestor + d.unplaced for _, d in history]),
            ("Dropped", "C0", [d.dropped(chain.k) for _, d in history]),
            ("Still waiting (its top is the high end)", "0.8", [d.waiting for _, d in history]),
        ]
        below = [0.0] * len(history)
        for label, colour, counts in layers if history else []:
            above = [b + n / (chain.k * d.polls) for b, n, (_, d) in zip(below, counts, history, strict=True)]
            plot.stairs(above, edges, baseline=below, fill=True, color=colour, label=label)
            below = above
        # An L1's chain is named by its id, which has about 50 characters.
        title = printable(_chain_name(chain.name)) + (
            "\n(polling has stopped)" if chain.stops.ongoing else ""
        )
        if not history:
            plot.text(0.5, 0.5, "No poll to show", ha="center", va="center", transform=plot.transAxes)
        plot.set_title(title, fontsize=12 if len(chain.name) < 30 else 9)
        plot.set(xlabel="Poll", ylabel="Draws not known to agree", ylim=(0, None))
        plot.yaxis.set_major_formatter(PercentFormatter(1))
        plot.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        plot.xaxis.set_major_formatter("{x:,.0f}")
    handles, labels = plots[0].get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _scrape_assumption(summary: ScrapeSummary) -> str:
    totals = (
        "One scrape holds totals since the node started, so it can hide a recent change. For what is "
        "happening now, save a second a few minutes later, and give both. "
    )
    return (totals if summary.since_start else "") + (
        f"Metrics count polls, not draws. The range is an indicator: the steady dissent that fits the failed "
        f"polls at {percent_down(1 - summary.delta)} confidence, if k = {summary.k} and alphaPreference = "
        f"{summary.alpha_preference} (--k, --alpha-preference), polls are independent and total weight is "
        "far above k. Silence and lag count as dissent, and so can a poll that outlives its block. A poll "
        "can succeed on an ancestor while its descendants are split, and success is not alphaConfidence."
    )


def scrape_fields(summary: ScrapeSummary) -> dict[str, object]:
    return {
        "source": "scrapes",
        "since_start": summary.since_start,
        "polls": sum(chain.polls for chain in summary.chains),
        **_NOT_REPLAYED,
        "chains": [{**vars(chain), "dissent": _span_fields(chain.dissent)} for chain in summary.chains],
        "assumption": _scrape_assumption(summary),
        "notes": [*summary.notes, *_scrape_stops(summary), _LIARS],
    }


def _scrape_section(chain: ChainActivity) -> Section:
    counts = {
        "Polls": chain.polls,
        "Polls short of alphaPreference": chain.failed,
        **{f"Polls ended as {reason}": n for reason, n in chain.ended_by.items()},
        "Blocks accepted": chain.accepted,
        "Blocks rejected": chain.rejected,
        "Blocks undecided now": chain.processing,
        "Validators benched now": chain.benched,
    }
    means = {"Mean polls to accept": chain.polls_per_block, "Mean seconds to accept": chain.seconds_per_block}
    rows = [[name, f"{n:,}"] for name, n in counts.items() if n is not None]
    rows += [[name, up(mean)] for name, mean in means.items() if mean is not None]
    if chain.connected_stake is not None:
        rows.append(["Stake connected now", percent_down(chain.connected_stake)])
    return Section(_chain_name(chain.chain), [Table(["Figure", "Value"], rows)])


def _scrape_answer(chain: ChainActivity) -> str:
    said = (
        f"{chain.failed:,} of {counted(chain.polls, 'poll')} failed, "
        f"which fits dissent of {_span(chain.dissent)}"
        if chain.polls
        else "no poll finished, so dissent is unknown"
    )
    stuck = chain.processing and chain.accepted == 0
    return f"{_chain_name(chain.chain)}: {said}." + (
        " It has undecided blocks and accepted none: it may be stalled." if stuck else ""
    )


def _scrape_stops(summary: ScrapeSummary) -> list[str]:
    """A node needs alphaConfidence/k of the stake, and alphaPreference is the least that this can be."""
    return [
        f"{_chain_name(chain.chain)}: only {percent_down(chain.connected_stake)} of the stake is connected, "
        f"which is below {summary.alpha_preference}/{summary.k}. From v1.11.12 a node then stops polling."
        for chain in summary.chains
        if chain.connected_stake is not None and chain.connected_stake < summary.alpha_preference / summary.k
    ]


def scrape_report(summary: ScrapeSummary) -> Report:
    opening = ["These are totals since the node started."] if summary.since_start else []
    stops = _scrape_stops(summary)
    return Report(
        "Polls since the node started" if summary.since_start else "Polls between the two scrapes",
        " ".join([*opening, *map(_scrape_answer, summary.chains), *stops]),
        [
            *map(_scrape_section, summary.chains),
            Section("What this assumes", [_scrape_assumption(summary), _LIARS]),
            Section("Notes", summary.notes),
        ],
        Verdict(Severity.SERIOUS, "Stalled") if stops else None,
    )
