"""Why a trial left validators undecided."""

from collections.abc import Sequence

from scipy.special import bdtrc

from snowray.design.wan.job import RAY_BFT, WanJob
from snowray.design.wan.network import Network, Station
from snowray.design.wan.record import TrialRecord
from snowray.design.wan.snowflake import SnowflakeValidator
from snowray.finality.rules.snowflake import Snowflake
from snowray.protocol.agreement.ray_bft.leading import leader_of
from snowray.protocol.chain.committee import Committee
from snowray.protocol.machine import Machine
from snowray.render.numbers import counted, percent

_LIKELY = 0.5
"""A run of good polls that is less likely than this is worth naming as the cause."""


def why_stalled(job: WanJob, committee: Committee, network: Network, record: TrialRecord) -> str:
    """Of the validator that is furthest behind, as the trial ends. The firmest cause comes first."""
    stations = [one for one in network.stations.values() if one.place in record.finals.keys() - record.gone]
    stuck = min(stations, key=lambda station: len(record.finals[station.place]))
    height = len(record.finals[stuck.place]) + 1
    side = [station for station in stations if station.side == stuck.side]
    stake = committee.stake(station.key for station in side)
    there = f"{percent(stake / committee.total)} of the stake was honest and online"
    if len(side) < len(stations):
        there += " on one side of a partition"
    if record.forked:
        return "the chain forked"
    if not job.is_snowflake and not committee.can_move(stake):
        needed = percent(1 - committee.certificate.progress_limit)
        return f"only {there}, and the rule needs more than {needed}"
    if network.holds_back is not None:
        return "the splitter still held messages back. Make --time-limit longer than --hold-back"
    if height not in record.proposed:
        return f"nobody had proposed a block for height {height:,} by the time limit"
    if job.is_snowflake and (cause := _of_snowflake(job, side, height, stake / committee.total, there)):
        return cause
    if job.rule == RAY_BFT and isinstance(stuck.machine, Machine):
        views = range(1, stuck.machine.vitals(network.now).view + 1)
        leaders = [committee.places[leader_of(committee, height, view)] for view in views]
        if faulty := sum(place in job.cast.faulty for place in leaders):
            later = counted(len(views), "later view")
            return f"faulty validators led {faulty:,} of its {later}. Raise --time-limit"
    return f"height {height:,} outlasted the time limit, though {there}. Raise --time-limit"


def _of_snowflake(job: WanJob, side: Sequence[Station], height: int, share: float, there: str) -> str | None:
    rule = Snowflake.from_options(job.options)
    alpha, beta = rule.exits[0]
    if share * rule.k < alpha:
        return f"only {there}, and a poll needs {alpha} of its {rule.k} draws"
    machines = [one.machine for one in side if isinstance(one.machine, SnowflakeValidator)]
    if len(blocks := {machine.preference(height) for machine in machines} - {None}) > 1:
        return f"the honest validators were still split between {counted(len(blocks), 'block')}"
    good = float(bdtrc(alpha - 1, rule.k, share * (1 - job.scenario.loss) ** 2))
    if good**beta >= _LIKELY:
        return None
    return f"{there}, so about {percent(round(good, 3))} of polls succeed, and the rule needs {beta} in a row"
