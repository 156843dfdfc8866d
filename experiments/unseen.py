"""The window paper's claims about new streets: grouped inference, and styles unlike the training set's."""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from muntin.datamodules.splits import TEST, TRAIN
from muntin.datamodules.windows import WindowDataModule
from muntin.experiments.lab import Experiment, Figures, Lab, Row
from muntin.experiments.readings import Readings
from muntin.experiments.windows import FIGURES, METHODS, paper_run
from muntin.facade.grouping import SPREAD, equal, within
from muntin.facade.sightings import looks
from muntin.lightning_modules.window_scores import score_windows

UNLIKE_SHARE = 0.2

CLUSTERS = {"alone": "each window alone", "by-size": "clusters by size", "marked": "clusters without a mistake"}
"""A façade's windows of one size form a cluster. One without a mistake, as a user marks it, also shares its label."""


def clusters(table: np.ndarray, by_label: bool) -> list[np.ndarray]:
    """The places in a store's table of each cluster's windows."""
    sizes, types = np.log(table["place"][:, 2:] - table["place"][:, :2]), table["labels"][:, 0]
    keys: list[Hashable] = list(zip(table["facade"].tolist(), (types * by_label).tolist(), strict=True))
    return [some[alike] for some in equal(keys) for alike in equal(within(sizes[some], SPREAD))]


def _grouped(method: str, rule: str, lab: Lab) -> Figures:
    readings = Readings(paper_run(lab, method))
    tested = (readings.sides == TEST) & readings.store.labelled
    read, truth, about = readings.read(tested)
    chances = read["probabilities"].clone()
    for members in [] if rule == "alone" else clusters(readings.store.table[tested], rule == "marked"):
        # The commonest type wins, and the mean probability only breaks a tie.
        some = chances[members]
        votes = functional.one_hot(some.argmax(1), some.shape[1]).sum(0) + some.mean(0)
        chances[members] = votes / votes.sum()
    scores = score_windows(read | {"probabilities": chances}, truth)
    return {key: scores[key] for key in GROUPING.figures if key in scores} | about


def unlike_facades(readings: Readings) -> np.ndarray:
    """A mask of the windows on the test façades whose patterns of bars are furthest from any labelled for training."""
    store = readings.store
    tested, known = (np.flatnonzero(store.labelled & (readings.sides == side)) for side in (TEST, TRAIN))
    asked, learnt = (torch.from_numpy(looks(store.patches[store.table["patch"][some]])) for some in (tested, known))
    likeness, facades = (asked @ learnt.T).amax(1).numpy(), store.table["facade"][tested]
    ranked = sorted(np.unique(facades), key=lambda facade: likeness[facades == facade].mean())
    return np.isin(store.table["facade"], ranked[: max(1, round(UNLIKE_SHARE * len(ranked)))])


def _on_cmp(unlike: bool, method: str, lab: Lab) -> Figures:
    readings = Readings(paper_run(lab, method))
    return readings.score((readings.sides == TEST) & (unlike_facades(readings) == unlike))


def _on_renders(method: str, lab: Lab) -> Figures:
    source = f"--data={WindowDataModule.__module__}.{WindowDataModule.__name__}"
    return paper_run(lab, method).test(source, "--data.root=null", out="test-rendered")


def _on_other(method: str, lab: Lab) -> Figures:
    return paper_run(lab, method).test("--config", "labelimg.yaml", f"--data.root={lab.other_data}", out="test-other")


def _grouping(lab: Lab) -> list[Row]:
    reported = {("gan", "alone"): {"top1": 0.7072}, ("gan", "marked"): {"top1": 0.8289}}  # On its first street.
    return [
        Row(f"{method}-{rule}", f"{how}: {what}", partial(_grouped, method, rule), reported.get((method, rule), {}))
        for method, how in METHODS.items()
        for rule, what in CLUSTERS.items()
    ]


def _styles(lab: Lab) -> list[Row]:
    styles: dict[str, tuple[str, Callable[[str, Lab], Figures]]] = {
        "familiar": ("familiar façades", partial(_on_cmp, False)),
        "unlike": ("the least familiar fifth", partial(_on_cmp, True)),
        "rendered": ("rendered windows", _on_renders),
    }
    styles |= {"other": (lab.other_data.name, _on_other)} if lab.other_data else {}
    reported = {("unlike", "gan"): {"top1": 0.7072}, ("unlike", "supervised"): {"top1": 0.4525}}
    return [
        Row(f"{style}-{method}", f"{what}, {how}", partial(measure, method), reported.get((style, method), {}))
        for style, (what, measure) in styles.items()
        for method, how in METHODS.items()
    ]


GROUPING = Experiment(
    "Grouped inference with ResNet-34, on CMP's test façades",
    {key: FIGURES[key] for key in ("top1", "common_accuracy")},
    _grouping,
)
STYLES = Experiment("ResNet-34, trained on CMP, on other styles", FIGURES, _styles)
