"""States that single positions show: the best of likelihood-ratio EM, and how many there are."""

from typing import Literal, NamedTuple

from margent._unsupervised.levels.search import Candidate, Search
from margent._unsupervised.plan import MOST_STATES, Plan
from margent._unsupervised.positions import Positions

# One more state must raise the gain by this share; and by more if the data drifts, since then every
# further band gains something.
_WORTH, _WORTH_IN_DRIFT = 0.04, 0.25
_PATIENCE = 2


class Levels(NamedTuple):
    """The best candidate of a search, and what is wrong with it."""

    search: Search
    best: Candidate
    drifts: bool  # Whether the states of the usual starts left drift.
    fault: Literal["drift", "chance"] | None

    @property
    def n_states(self) -> int:
        return len(self.best.fit.dynamics.shares)

    def switching_gain(self) -> float:
        return self.search.switching_gain(self.best)


def find_levels(positions: Positions, plan: Plan, *, guarded: bool = True) -> Levels:
    """``guarded`` looks for other candidates if the best one leaves drift."""
    search = Search(positions, plan)
    candidates = search.by_likelihood()
    best = candidates[0]
    if plan.n_states == 1:
        return Levels(search, best, False, None)
    if not search.leaves_drift(best):
        return Levels(search, best, False, "chance" if search.is_chance(best) else None)
    best = search.despite_drift(candidates) if guarded else best
    return Levels(
        search, best, True, "drift" if not guarded or search.is_only_drift(best) else None
    )


def more_levels(positions: Positions, plan: Plan, found: Levels, *, guarded: bool = True) -> Levels:
    """Add states to those found, for as long as each is worth its weights.

    States that are still missing look like drift, so under drift it goes on while the gain rises.
    """
    top, misses = found.switching_gain(), 0
    for k in range(found.n_states + 1, min(MOST_STATES, int(positions.seen.sum())) + 1):
        more = find_levels(positions, plan._replace(n_states=k), guarded=guarded)
        if more.fault == "chance" or len(set(more.best.fit.labels.tolist())) < k:
            break
        gain, chance = more.switching_gain(), more.search.chance_switching
        if more.drifts or found.drifts:
            before = found.switching_gain()
            least = before + more.drifts * _WORTH_IN_DRIFT * abs(before) + chance / k
            worth = gain > max(least, chance)
        else:
            before, after = (own.search.net_gain(own.best) for own in (found, more))
            worth = after - before > _WORTH * abs(before)
        top, misses = max(top, gain), 0 if worth or gain > max(top, 0) + chance / k else misses + 1
        if worth:
            found = more
        elif not more.drifts or misses == _PATIENCE:
            break
    return found
