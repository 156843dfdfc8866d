"""Attributes from pictures: train a classifier on the buildings that a source labels, and ask it about the rest."""

import json
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from muntin.files.atomic import write_text
from muntin.files.cache import digest, files_state
from muntin.files.errors import InputError, require
from muntin.files.picture_labels import class_name
from muntin.inventory.config import Vision
from muntin.inventory.surf.gaps import squares
from muntin.inventory.tables.write import write_table

log = logging.getLogger(__name__)

FEWEST, HELD_OUT, LUCK, OTHER = 10, 0.3, 0.05, "other"


@dataclass
class Seen:
    """What the pictures say of one attribute.

    Attributes:
        answers: By building, if the model is used: `value`, `confidence` and `usable`; and for a soft story also its
            `probability`, and whether it is `flagged`.
        report: How the model did, and `used` or why not.
    """

    answers: pd.DataFrame
    report: dict[str, Any]


def see(
    name: str,
    settings: Vision,
    buildings: pd.DataFrame,
    places: np.ndarray,
    pictures: pd.DataFrame,
    root: Path,
    work: Path,
) -> Seen:
    """`buildings` must hold only what sources say, since its values are the labels. The pictures lie below `root`."""
    kinds = (
        ("aerial", "street") if name == "roof_shape" else ("street",) if name == "soft_story" else ("street", "aerial")
    )
    pictures = pictures[pictures["file"] != ""]
    kind = next((kind for kind in kinds if (pictures["kind"] == kind).any()), None)
    pictures = pictures.loc[pictures["kind"] == kind, ["file", "building"]]
    checkpoint = settings.soft_story_checkpoint if name == "soft_story" else None
    require(not checkpoint or checkpoint.is_file(), f"{checkpoint}: no such checkpoint")
    labels = (
        pd.DataFrame() if checkpoint else _labels(name, buildings, places, set(pictures["building"]), settings.block)
    )
    why = f"no {kinds[0]} pictures" if not kind else "" if checkpoint else _why_not(labels)
    state = files_state([checkpoint.resolve()]) if checkpoint else settings.options
    folder = work / name / digest(labels.to_csv(), pictures.to_csv(), state)
    if why:
        seen = Seen(pd.DataFrame(), {"used": False, "why": why})
    else:
        if not (folder / "report.json").is_file():
            for stale in folder.parent.glob("*"):
                if stale != folder:
                    shutil.rmtree(stale)
            _look(name, checkpoint, labels, pictures, settings, root, folder)
        report = json.loads((folder / "report.json").read_text()) | {"pictures": kind}
        seen = Seen(
            pd.read_parquet(folder / "answers.parquet").set_index("building") if report["used"] else pd.DataFrame(),
            report,
        )
    if "accuracy" in seen.report:
        text = "Vision, %s: right on %.0f%% of %d buildings in other map blocks, and the commonest class on %.0f%%"
        log.info(text, name, 100 * seen.report["accuracy"], seen.report["validated"], 100 * seen.report["commonest"])
    if not seen.report["used"]:
        log.warning("Vision, %s: not used: %s", name, seen.report["why"])
    return seen


def _labels(name: str, buildings: pd.DataFrame, places: np.ndarray, pictured: set[str], block: float) -> pd.DataFrame:
    """By building: `value`, `label` and `split`. Values too rare to learn are one class, whose answers are not used."""
    known = buildings.reindex(columns=[name])[name].notna() & buildings["id"].isin(pictured)
    values = buildings.reindex(columns=[name])[name][known]
    values = np.floor(values + 0.5).astype(int).astype("str") if name == "stories" else values.astype("str")
    values = values.where(values.map(values.value_counts()) >= FEWEST, OTHER)
    labels = pd.DataFrame({"building": buildings["id"][known], "value": values, "label": values.map(class_name)})
    if known.any():
        blocks = squares(places[known], block, np.random.default_rng(0))
        before = np.r_[0, np.bincount(blocks).cumsum()][blocks]
        labels["split"] = np.where(before < HELD_OUT * len(blocks), "val", "train")
        trained = labels["label"][labels["split"] == "train"].value_counts()
        labels = labels[labels["label"].isin(trained.index[trained >= 3])]
    return labels


def _why_not(labels: pd.DataFrame) -> str:
    if len(set(labels["value"]) - {OTHER}) < 2:
        return f"it needs two classes, each with {FEWEST} labelled buildings that have a picture, in several map blocks"
    return (
        ""
        if (labels["split"] == "val").sum() >= FEWEST
        else "too few labelled buildings lie in other map blocks; lower `block`"
    )


def _look(
    name: str,
    checkpoint: Path | None,
    labels: pd.DataFrame,
    pictures: pd.DataFrame,
    settings: Vision,
    root: Path,
    folder: Path,
) -> None:
    """Write `answers.parquet`, and last `report.json`."""
    from muntin.inventory.vision_model import ask, train

    report: dict[str, Any] = {"used": True}
    if not checkpoint:
        table = write_table(pictures.merge(labels.drop(columns="value"), on="building"), folder / "labels.csv")
        log.info("Vision, %s: learning from %s buildings", name, f"{(labels['split'] == 'train').sum():,}")
        checkpoint, accuracy = train(
            root, table, settings.options + ["--data.positive=yes"] * (name == "soft_story"), folder / "run"
        )
        held_out = labels["label"][labels["split"] == "val"]
        commonest = float(held_out.value_counts(normalize=True).iloc[0])
        report |= {
            "accuracy": accuracy,
            "commonest": commonest,
            "validated": len(held_out),
            "trained": len(labels) - len(held_out),
        }
        if bdtrc(round(accuracy * len(held_out)) - 1, len(held_out), commonest) > LUCK:
            report |= {"used": False, "why": "it does not clearly beat the commonest class"}
    if report["used"]:
        asked = pictures if name == "soft_story" else pictures[~pictures["building"].isin(labels["building"])]
        answers, report["trained_on"] = ask(checkpoint, root, asked)
        if name == "soft_story":
            if "probability" not in answers:
                raise InputError(f"{checkpoint}: it screens for no class; train it with --data.positive")
            answers["value"] = np.where(answers["probability"] >= 0.5, "yes", "no")
        else:
            values = dict(zip(labels["label"], labels["value"], strict=True))
            answers["value"] = answers["label"].map(values).replace(OTHER, None)
        write_table(answers, folder / "answers.parquet")
    write_text(folder / "report.json", json.dumps(report, indent=2) + "\n")


def add_answers(buildings: pd.DataFrame, name: str, seen: Seen, least: float) -> None:
    """Fill what no source knows with the answers that are sure enough."""
    if len(seen.answers):
        answers = seen.answers.reindex(buildings["id"]).set_axis(buildings.index)
        for column in (name, f"{name}_source"):
            buildings[column] = buildings.get(column, pd.Series(dtype="str"))
        taken = (
            buildings[name].isna()
            & answers["usable"].eq(True)
            & answers["value"].notna()
            & (answers["confidence"] >= least)
        )
        buildings[name] = buildings[name].mask(taken, answers["value"].astype(buildings[name].dtype))
        buildings[f"{name}_source"] = buildings[f"{name}_source"].mask(taken, "vision")
        buildings[f"{name}_confidence"] = answers["confidence"].where(taken)
        seen.report["filled"] = int(taken.sum())
