"""`snowray simulate`: whole networks in lock step."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import DEFAULT_SHARED, OK, Json, Page, Shared, Threads, check_page, check_plot, show
from snowray.design.lockstep.scenario import MAX_TRIALS, Scenario
from snowray.finality.parameters import check_count

_DEFAULT_SCENARIO = Scenario()


def simulate(
    *,
    rule: Annotated[
        tuple[str, ...],
        Parameter(
            help="ray, ray-paper, static, snowflake, snowball, snowflake-plus or FILE.py:Name. "
            "Repeat it to compare. Default: ray.",
            show_default=False,
        ),
    ] = ("ray",),
    scenario: Annotated[Scenario, Parameter(name="*", group="Scenario")] = _DEFAULT_SCENARIO,
    trial: Annotated[int | None, Parameter(help="Replay only this trial, numbered from 1.")] = None,
    plot: Annotated[
        Path | None, Parameter(help="Draw one trial round by round: --trial, or the first fork or stall.")
    ] = None,
    report: Page = None,
    threads: Threads = None,
    json: Json = False,
    shared: Shared = DEFAULT_SHARED,
) -> int:
    """Run rules on a whole network against an adversary: rounds, forks and stalls."""
    from snowray.design.lockstep.engine import thread_count
    from snowray.design.lockstep.lab import Experiment, Job, against_dissent
    from snowray.design.lockstep.parties import Places
    from snowray.design.lockstep.report import simulation_report
    from snowray.inputs.validators import read_validators, stakes_of
    from snowray.render.terminal import progress

    check_page(report)
    check_plot(plot)
    if trial is not None:
        check_count("trial", trial, 1, MAX_TRIALS)
    threads = thread_count(threads)
    found = read_validators(shared.validators, shared.subnet)
    options, places = shared.rule_options(stakes_of(found)), Places.find(found, scenario.faulty_id)
    jobs = [Job(name, options, scenario, places) for name in rule]
    for job in jobs:
        job.check()
    results, traces, curve = [], [], []
    for job in jobs:
        with progress(job.rule) as bar:
            experiment = Experiment(job, bar)
            results.append(experiment.run(trial, threads=threads, progress=bar))
            if plot or report:
                traces.append(experiment.trace(trial or results[-1].telling_trial))
    if plot:
        from snowray.design.lockstep.charts import trial_figure
        from snowray.render.figure import save_figure

        save_figure(trial_figure(traces), plot)
    if report:
        with progress("rounds against dissent") as bar:
            curve = against_dissent(jobs, threads, bar)
    summary = simulation_report(results, scenario, len(found.validators), options, found.notes, traces, curve)
    show(summary, {"results": results, "seed": scenario.seed, "notes": found.notes}, json=json, page=report)
    return OK
