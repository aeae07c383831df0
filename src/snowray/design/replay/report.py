"""Replayed polls as a summary, live lines and a plot."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from snowray.design.replay.decisions import AGREE, OPPOSE, Label, Reading, Replay, ReplayedDecision
from snowray.finality.rules.ray import Ray
from snowray.render.content import Report, Section, Severity, Table, Verdict, printable
from snowray.render.numbers import counted, percent, percent_up, rounds

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _name(label: Label) -> str:
    return "The decision" if label is None else f"Decision {printable(str(label))}"


def final_line(decision: ReplayedDecision) -> str:
    return f"{_name(decision.decision)} is final at its poll {decision.final_at:,}: {decision.outcome}."


def status_line(replay: Replay) -> str:
    reading = replay.reading()
    forecast = "no certificate" if replay.refusal else f"beta* {_beta(replay, reading.beta_star)}"
    return (
        f"Poll {reading.polls:,}: estimate {percent_up(reading.estimate)}, "
        f"bound {percent_up(reading.upper_bound)}, {forecast}."
    )


def _beta(replay: Replay, beta_star: int | None) -> str:
    """A rule with no forecast even at no dissent, such as a user's own, is not one that never finalizes."""
    return rounds(beta_star, "none" if replay.rule.forecast(0) is None else "never")


def _delta(delta: float) -> str:
    power = math.log2(delta)
    return f"2^{power:.0f}" if power < -10 and power.is_integer() else f"{delta:g}"


def refusal(replay: Replay) -> str:
    return (
        "Nothing can be certified: a poll this small can mislead too much of the stake for a fork to be "
        f"ruled out. {replay.refusal}"
    )


def _dissent(replay: Replay, reading: Reading) -> Section:
    delta = _delta(replay.delta)
    bound = (
        f"Proven (Chernoff): too low with probability at most {delta}, if the same stake always dissents"
        if replay.bound == "chernoff"
        else f"Indicator (the paper's normal bound): too low more often than its delta of {delta}"
    )
    rows = [
        ["Estimate", percent_up(reading.estimate), "Indicator: a moving average that starts from 0"],
        ["Upper bound", percent_up(reading.upper_bound), bound],
    ]
    if not replay.refusal:
        meaning = "Indicator: the good polls that the rule asks for, with dissent at the upper bound"
        rows.append(["beta*", _beta(replay, reading.beta_star), meaning])
    blocks: list[str | Table] = [Table(["Figure", "Value", "Kind"], rows)]
    if not replay.opposing:
        blocks.append("No draw opposes, so those that do not agree count as missing replies.")
    blocks.append("Dissent is not faulty stake: a liar that votes along does not show here.")
    return Section("Dissent after the last poll", blocks)


def _decisions(replay: Replay) -> Section:
    rows = [
        [
            "(unnamed)" if decision.decision is None else str(decision.decision),
            f"{decision.polls:,}",
            rounds(decision.final_at, "-"),
            decision.outcome or "undecided",
        ]
        for decision in replay.first
    ]
    blocks: list[str | Table] = [Table(["Decision", "Polls", "Final at", "Outcome"], rows)]
    if more := replay.outcomes.total() - len(rows):
        blocks.append(f"And {more:,} more, which --json lists.")
    return Section("Decisions", blocks)


def _safety(replay: Replay, rule: str) -> str:
    if not (found := replay.rule.certificate):
        return f"{rule} has no certificate: nothing here bounds the chance of a fork."
    network = (
        f"{counted(found.validators, 'validator')} (--validators) with at most {percent(found.max_faulty)} "
        f"of stake faulty, in the {found.model} model"
    )
    if type(replay.rule) is not Ray:
        return f"{rule} is set from the certificate for {network}. Its bound covers only ray."
    return (
        f"Proven for {network}: a decision forks with probability at most 2^-{found.bits:g} within "
        f"{found.horizon:,} rounds, if every honest validator runs this rule on whole polls."
    )


def _answer(replay: Replay, reading: Reading) -> str:
    dissent = f"Dissent is about {percent_up(reading.estimate)} (bound {percent_up(reading.upper_bound)})."
    if replay.refusal:
        return f"{dissent} {refusal(replay)}"
    total, finality = replay.outcomes.total(), replay.polls_to_finality()
    if finality is None:
        return f"{dissent} No decision is final."
    if total == 1:
        return f"{dissent} {final_line(replay.first[0])}"
    agree, oppose = replay.outcomes[AGREE], replay.outcomes[OPPOSE]
    return (
        f"{dissent} Final: {agree + oppose:,} of {total:,} decisions ({agree:,} agree, {oppose:,} oppose), "
        f"after a median of {counted(finality[0], 'poll')} and at most {finality[1]:,}."
    )


def _verdict(replay: Replay) -> Verdict:
    if replay.refusal:
        return Verdict(Severity.SERIOUS, "Not certified")
    if replay.outcomes[None]:
        return Verdict(Severity.WARNING, "Not all final")
    return Verdict(Severity.NOTE, "All final")


def replay_report(replay: Replay, reading: Reading, rule: str, notes: Sequence[str]) -> Report:
    sections = [_dissent(replay, reading)]
    if not replay.refusal:
        sections += [_decisions(replay), Section("Safety", [_safety(replay, rule)])]
    return Report(
        f"{counted(reading.polls, 'poll')} of k = {replay.rule.k:,} through {rule}",
        _answer(replay, reading),
        [*sections, Section("Notes", notes)],
        _verdict(replay),
    )


def replay_figure(replay: Replay, rule: str) -> "Figure":
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    from snowray.render.figure import log_scale, new_figure

    history = replay.history()
    polls, estimates, bounds, betas = zip(*(reading for _, reading in history), strict=True)
    figure, (top, bottom) = new_figure(2, height=2.8)
    seen = "Dissent in the poll" if polls[0] == 1 else f"Dissent, mean of {polls[0]:,} polls"
    top.plot(polls, [dissent for dissent, _ in history], ".", color="0.55", markersize=4, label=seen)
    top.plot(polls, estimates, color="C0", label="Estimate")
    top.plot(polls, bounds, color="C1", label=f"{replay.bound.title()} bound, δ = {_delta(replay.delta)}")
    top.set(ylabel="Dissent", ylim=(0, None))
    top.yaxis.set_major_formatter(PercentFormatter(1))
    figure.suptitle(printable(f"{rule}, k = {replay.rule.k:,}"))
    finite = [beta for beta in betas if beta is not None]
    if finite:
        bottom.plot(polls, [beta or math.nan for beta in betas], ".-", color="C2", markersize=3, label="β*")
        bottom.set_ylim(min(finite) / 2, max(finite) * 2)
        log_scale(bottom)
        if never := [poll for poll, beta in zip(polls, betas, strict=True) if beta is None]:
            marks = [0.97] * len(never)
            bottom.plot(
                never, marks, "^", color="C3", transform=bottom.get_xaxis_transform(), label="β* infinite"
            )
    else:
        why = "No certificate, so no β*" if replay.refusal else "No finite β* at the upper bound"
        bottom.text(0.5, 0.5, why, ha="center", transform=bottom.transAxes)
        bottom.set_yticks([])
    bottom.set(xlabel="Poll", ylabel="β* at the bound")
    bottom.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    bottom.xaxis.set_major_formatter("{x:,.0f}")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
