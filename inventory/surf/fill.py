"""Filling one column: try the methods on gaps like the real ones, blend them, and answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr, ndtri

from muntin.files.parallel import cores, map_chunks
from muntin.inventory.surf import forecast as forecasts
from muntin.inventory.surf.calibration import Calibration
from muntin.inventory.surf.column import Column
from muntin.inventory.surf.donors import Donors, Finder
from muntin.inventory.surf.evidence import Evidence, Witness
from muntin.inventory.surf.gaps import Trial, gap_shapes, make_trials, squares
from muntin.inventory.surf.kriging import Variogram
from muntin.inventory.surf.town import Town

Method = Literal["blend", "kriging", "neural", "neighbours", "all"]
Learner = Callable[[Evidence], np.ndarray]

BLENDED = ("neighbours", "kriging", "alike", "boosting", "direct")
METHODS = {"blend": BLENDED, "all": (*BLENDED, "neural")}
TRIED, FOLDS, ROWS, TO_BOOST = (18_000, 60_000), 3, 1024, 300
FEW = 2000
"""With fewer buildings than this, even the likeness's few coefficients would flatter the trials that set them."""


@dataclass
class Filled:
    """The answers for the buildings at `places`, and how well such answers did in the trials.

    Attributes:
        parts: `low` and `high` for a number, or `confidence` for a class.
        forecast: The calibrated forecast. For classes, the probability of each of the column's levels.
        field: How the errors of near buildings go together.
    """

    column: Column
    places: np.ndarray
    values: np.ndarray
    parts: dict[str, np.ndarray]
    forecast: np.ndarray
    field: Variogram
    report: dict[str, Any]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """One plausible set of values. Near buildings err together as much as they did in the trials."""
        return forecasts.at(self.column, self.forecast, ndtr(self.field.simulate(self.places, rng)))


def fill(town: Town, column: Column, gaps: np.ndarray, method: Method = "blend", seed: int = 0) -> Filled:
    """Answer for the rows `gaps`, from the rows where `column` is known."""
    rng, names = np.random.default_rng(seed), METHODS.get(method, (method,))
    clues = None if method in ("kriging", "neighbours") else town.clues(column, gaps)
    shapes = gap_shapes(town.places, column.known, gaps, rng)
    finder = Finder(town, column, clues, max(shapes))
    count = int(np.clip(len(gaps) / 3, *TRIED)) // (3 if clues is None else 1)
    trials = make_trials(town.places, column.known, shapes, count, rng)
    tried = Donors.joined([part for trial in trials for part in _ask(finder, trial, lambda found: found, rng)])
    folds = _folds(town.places, tried.asked, max(shapes), rng)
    tried, folds = tried[folds.argsort(stable=True)], np.sort(folds)
    witness = Witness(town, column, clues, tried, rng)
    few = clues is not None and len(np.unique(tried.asked)) < FEW
    judges = [Witness(town, column, clues, tried[folds != fold], rng) if few else witness for fold in range(FOLDS)]
    evidence = Evidence.joined(
        [part for fold, judge in enumerate(judges) for part in _each(judge, tried[folds == fold])]
    )

    said, learners = dict(evidence.forecasts), {}
    for name in names:
        enough = len(tried) >= TO_BOOST and len(column.levels) > 1
        if {"neural": True, "boosting": enough, "direct": enough and column.discrete}.get(name):
            learners[name], said[name] = _cross_fit(_learner(name, witness), evidence, folds, seed)
    said = {name: said[name] for name in names if name in said}
    shares = _shares(column, said, tried.asked)
    held_out = _blended(said, shares)
    sizes = np.bincount(squares(town.places[gaps], max(shapes), rng)) if max(shapes) else np.ones(len(gaps))
    calibration = Calibration.fit(column, held_out, tried.asked, sizes)
    calibrated = calibration.apply(held_out)

    def answer(donors: Donors) -> np.ndarray:
        seen = witness(donors)
        own = seen.forecasts | {
            name: np.mean([model(seen) for model in models], 0) for name, models in learners.items() if name in shares
        }
        return calibration.apply(_blended(own, shares))

    real = Trial(gaps, np.flatnonzero(column.known))
    forecast = np.vstack(list(_ask(finder, real, answer, doing=f"Filling {column.name}")))
    parts = (
        dict(zip(("low", "high"), calibration.interval(forecast), strict=True))
        if column.numeric
        else {"confidence": forecast.max(1).astype(float).round(3)}
    )
    report: dict[str, Any] = {
        "filled": len(gaps),
        "measure": "mean absolute error" if column.numeric else "share wrong",
        "expected_error": forecasts.error(column, calibrated, tried.asked),
        "errors": {name: forecasts.error(column, rows, tried.asked) for name, rows in said.items()},
        "blend": shares,
        "clues": [clue.described.column.name for clue in clues or []],
        "gap_sides": {f"{side:.0f}": round(share, 2) for side, share in shapes.items()},
        "trial_buildings": len(np.unique(tried.asked)),
    }
    errors = _error_field(town.places, column, calibrated, tried.asked, rng)
    return Filled(column, town.places[gaps], forecasts.best(column, forecast), parts, forecast, errors, report)


def _in_chunks[Result](count: int, work: Callable[[slice], Result], doing: str | None = None) -> Iterator[Result]:
    starts = range(0, count, ROWS)
    return map_chunks(
        lambda some: [work(slice(start, start + ROWS)) for start in some], starts, 1, min(cores(), 8), doing
    )


def _each[Result](work: Callable[[Any], Result], rows: Donors | Evidence) -> Iterator[Result]:
    return _in_chunks(len(rows), lambda some: work(rows[some]))


def _ask[Result](
    finder: Finder,
    trial: Trial,
    then: Callable[[Donors], Result],
    rng: np.random.Generator | None = None,
    doing: str | None = None,
) -> Iterator[Result]:
    """With an `rng`, other columns are hidden as often, and as much together, as they are unknown in the real gaps."""
    find, luck = finder.among(trial.donors), rng.random(len(trial.asked)) if rng else np.ones(len(trial.asked))
    hidden = luck[:, None] < np.array([clue.absent for clue in finder.clues])
    return _in_chunks(len(trial.asked), lambda some: then(find(trial.asked[some], hidden[some])), doing)


def _folds(places: np.ndarray, asked: np.ndarray, side: float, rng: np.random.Generator) -> np.ndarray:
    """Whole squares, so that a learner is not judged beside the very buildings that it learnt from."""
    groups = squares(places[asked], side, rng) if side else np.zeros(0)
    return (groups if len(np.unique(groups)) >= FOLDS else np.unique(asked, return_inverse=True)[1]) % FOLDS


def _learner(name: str, witness: Witness) -> Callable[[Evidence, int], Learner]:
    if name == "neural":
        from muntin.inventory.surf.neural import Neural

        return partial(Neural, witness)
    from muntin.inventory.surf.boosting import Boosting, Direct

    return partial(Boosting if name == "boosting" else Direct, witness.column)


def _cross_fit(
    learn: Callable[[Evidence, int], Learner], evidence: Evidence, folds: np.ndarray, seed: int
) -> tuple[list[Learner], np.ndarray]:
    """A learner without each of the sorted folds, and each forecast from the one that did not see its building."""
    models = [learn(evidence[folds != fold], seed + fold) for fold in range(FOLDS)]
    return models, np.vstack(
        [part for fold, model in enumerate(models) for part in _each(model, evidence[folds == fold])]
    )


def _shares(column: Column, said: dict[str, np.ndarray], asked: np.ndarray) -> dict[str, float]:
    """Eight times, add whichever method helps the mean of those so far the most."""
    picked: list[str] = []
    total = np.zeros((), np.float32)
    while len(picked) < (8 if len(said) > 1 else 1):
        losses = {
            name: forecasts.loss(column, (total + rows) / (len(picked) + 1), asked) for name, rows in said.items()
        }
        picked.append(min(losses, key=losses.__getitem__))
        total = total + said[picked[-1]]
    return {name: picked.count(name) / len(picked) for name in said if name in picked}


def _blended(said: dict[str, np.ndarray], shares: dict[str, float]) -> np.ndarray:
    return np.asarray(sum(share * said[name] for name, share in shares.items()))


def _error_field(
    places: np.ndarray, column: Column, held_out: np.ndarray, asked: np.ndarray, rng: np.random.Generator
) -> Variogram:
    first = np.unique(asked, return_index=True)[1]
    scores = ndtri(forecasts.share_below(column, held_out[first], asked[first], rng).clip(1e-3, 1 - 1e-3))
    return Variogram.fit(places[asked[first]], np.arange(len(first)), scores[:, None], rng)
