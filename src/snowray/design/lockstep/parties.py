"""Who is faulty, who starts on red, and in what order the kernel sees them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from snowray.design.lockstep.kernel.world import Counts, Lineup
from snowray.design.lockstep.scenario import Scenario
from snowray.errors import InputError
from snowray.finality.stakes import Stakes, as_shares
from snowray.inputs.validator_set import ValidatorSet

Chosen = NDArray[np.bool_]


@dataclass(frozen=True)
class Places:
    """Validators that a file or a flag singles out, by their place among those with stake."""

    faulty: tuple[int, ...] = ()
    inactive: tuple[int, ...] = ()

    @classmethod
    def find(cls, found: ValidatorSet, faulty_ids: tuple[str, ...]) -> "Places":
        if not faulty_ids and found.is_count:
            return cls()
        wanted = set(faulty_ids)
        if unknown := wanted.difference(validator.id for validator in found.validators):
            raise InputError(f"faulty-id {min(unknown)!r} is not among the validators")
        staked = [validator for validator in found.validators if validator.stake > 0]
        return cls(
            faulty=tuple(i for i, one in enumerate(staked) if one.active and one.id in wanted),
            inactive=tuple(i for i, one in enumerate(staked) if not one.active),
        )


@dataclass(frozen=True)
class Parties:
    """Stakes, in whole units that total about 2^52. The honest are in random order."""

    honest: Counts
    faulty: Counts
    inactive: Counts

    def arrange(self, split: float) -> Lineup:
        """Start `split` of the honest stake on red, the smallest validators first. None is a target yet."""
        honest_stake = int(self.honest.sum())
        red = fill(self.honest, split * honest_stake)
        stakes = np.concatenate([np.sort(self.honest[red]), self.honest[~red], self.faulty, self.inactive])
        return Lineup(
            stakes=stakes,
            targets=0,
            reds=int(red.sum()),
            honest=len(self.honest),
            active=len(self.honest) + len(self.faulty),
            honest_stake=honest_stake,
            faulty_stake=int(self.faulty.sum()),
            total_stake=int(stakes.sum()),
        )


def choose_parties(stakes: Stakes, places: Places, scenario: Scenario, faulty_share: float) -> Parties:
    """The faulty are those named, or as many as fit within the share. One seed always chooses the same."""
    units = np.maximum(1, np.rint(as_shares(stakes) * 2.0**52)).astype(np.int64)
    order = np.random.default_rng(scenario.seed).permutation(len(units))
    order = order[~np.isin(order, places.inactive)]
    if scenario.faulty_set == "largest":
        order = order[np.argsort(-units[order], kind="stable")]
    room = faulty_share * int(units.sum())
    faulty = np.isin(order, places.faulty) if scenario.faulty_id else fill(units[order], room)
    if faulty.all():
        raise InputError("every validator with stake is faulty or inactive, so there is nobody to simulate")
    honest = np.random.default_rng([scenario.seed, 1]).permutation(units[order[~faulty]])
    return Parties(honest, units[order[faulty]], units[list(places.inactive)])


def fill(stakes: Counts, most: float) -> Chosen:
    """Go through the validators in order, and take each that still fits within `most` stake."""
    chosen = np.zeros(len(stakes), dtype=np.bool_)
    # The allowance lets 300 of 1,000 equal validators be 0.3, whichever way the floats round.
    room = int(most * (1 + 1e-9))
    left = np.flatnonzero(stakes <= room)
    while left.size:
        running = np.cumsum(stakes[left])
        fitting = int(np.searchsorted(running, room, side="right"))
        chosen[left[:fitting]] = True
        room -= int(running[fitting - 1])
        left = left[fitting:][stakes[left[fitting:]] <= room]
    return chosen
