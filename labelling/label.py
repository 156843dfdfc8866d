"""The `label` command."""

import io
import logging
import shlex
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from muntin.datamodules.album import Album
from muntin.files.atomic import write_bytes, write_text
from muntin.files.errors import require
from muntin.files.folders import holding, own_folder
from muntin.files.pages import render_page
from muntin.files.picture_labels import TABLE, UNUSABLE, Entry, from_folders, from_table, picture_names
from muntin.files.pictures import read_picture
from muntin.files.survey import PROBLEMS
from muntin.files.tables import path_cell, write_table
from muntin.labelling.history import HEAD, Score, note_round
from muntin.labelling.ledger import REVIEW_COLUMNS, Ledger
from muntin.labelling.rounds import NOT_A_CLASS, UNLABELLED, Round, Rounds
from muntin.networks.backbone import NoRandomWeights
from muntin.networks.class_head import NOVEL
from muntin.networks.classifier import BACKBONE, SIDE, Classifier
from muntin.networks.hardware import find_devices, keep_freed_memory
from muntin.networks.screening import interval

log = logging.getLogger(__name__)


def label(
    pictures: str,
    out: str | None = None,
    count: int = 20,
    classes: list[str | int] | None = None,
    labels: str | None = None,
    backbone: str = BACKBONE,
    side: int = SIDE,
    pretrained: bool = True,
    device: str | None = None,
) -> Path:
    """Train on the pictures that people have labelled, label the rest, and list those most worth a person's look.

    Answer in `review.csv`, or correct `labels.csv`, and run it again.

    Args:
        pictures: A folder with a few labelled pictures in a folder for each class, and the rest loose or in
            unlabelled/. Or a folder of pictures with a label table.
        out: Where the labels are kept; by default a folder under runs/ that is the same for the same pictures.
        count: How many pictures to ask about.
        classes: Classes that have no labelled picture yet, such as [flat,gable,hip].
        labels: The label table; by default labels.csv among the pictures, if there is one.
        backbone: Any timm model. It stays frozen.
        side: Pictures are stretched to this many pixels a side.
        pretrained: Use the backbone's pretrained weights.
        device: Such as cpu or cuda:1; by default a GPU if there is one.

    Returns:
        The path of `labels.csv`.
    """
    require(1 <= count <= 1000, "--count must be from 1 to 1000")
    root = Path(pictures).expanduser()
    folder = own_folder(out, "label", root)
    table, names = Path(labels).expanduser() if labels else root / TABLE, picture_names(root)
    for name in names:
        require(name == name.encode(errors="replace").decode(), f"{root}: rename {name!a}, whose name is not UTF-8")
    is_ours = table.resolve() == (folder / TABLE).resolve()
    entries = from_table(table, names) if (labels or table.is_file()) and not is_ours else from_folders(names)
    album = Album(root, _one_each(entries, table))
    (place, *_) = find_devices(device)
    ledger = Ledger(folder, album.entries, album.digests.tolist(), [str(name) for name in classes or []])
    require(
        len(ledger.classes) >= 2,
        f"{root}: two classes are needed, and this has {', '.join(ledger.classes) or 'none'}. "
        "Put a few pictures in a folder for each, or name them with --classes [a,b]",
    )
    require(not album.problems.all(), f"{root}: every picture is unreadable or a placeholder")
    with holding(folder):
        keep_freed_memory()
        network = frozen_network(backbone, side, pretrained, ledger.classes)
        numbers = {name: number for number, name in enumerate(ledger.classes)} | {UNUSABLE: NOT_A_CLASS, "": UNLABELLED}
        lines = [ledger.lines[entry.name] for entry in album.entries]
        album.entries = [
            replace(e, building=ln.building, city=ln.city) for e, ln in zip(album.entries, lines, strict=True)
        ]
        given = np.array([numbers[line.label] for line in lines])
        held_out = np.array([entry.split in ("val", "test") for entry in album.entries])
        found = Rounds(album, network.to(place)).run(given, count, np.array([line.checked for line in lines]), held_out)
        ledger.write(_cells(album, found, given, ledger.classes))
        settings = {
            "backbone": backbone,
            "side": side,
            "pretrained": pretrained,
            "labels": labels and str(table.resolve()),
        }
        torch.save(network.head.state_dict(), packed := io.BytesIO())
        write_bytes(folder / HEAD, packed.getvalue())
        note_round(folder, settings, ledger.classes, _score(found, given))
        summary = _summary(album, found, given, ledger)
        page = _write_review(album, found, ledger, summary)
    log.info("%s\nWrote %s, %s and %s", "\n".join(summary), ledger.path, ledger.review, page)
    if found.picks:
        log.info("Look at %s, fill in the `label` column of %s, and run this again.", page.name, ledger.review.name)
    fit = ["muntin", "fit", "--config", "soft_story.yaml", "--data.root", str(root), "--data.labels", str(ledger.path)]
    if found.usable.any():
        log.info("For a checkpoint: %s", shlex.join(fit))
    return ledger.path


def frozen_network(backbone: str, side: int, pretrained: bool, classes: list[str]) -> Classifier:
    with torch.random.fork_rng([]), NoRandomWeights() if pretrained else nullcontext():
        torch.manual_seed(0)  # Random weights must be the same in each round, or nothing would be cached.
        network = Classifier(backbone, side, classes=classes).eval()
    if pretrained:
        network.features.backbone.load_pretrained()
    return network


def _one_each(entries: list[Entry], table: Path) -> list[Entry]:
    first: dict[str, Entry] = {}
    for entry in sorted(entries, key=lambda entry: (entry.by_model, not entry.label)):
        kept = first.setdefault(entry.name, entry)
        agree = entry.by_model or entry.label in ("", kept.label)
        require(agree, f"{table}: {entry.name} has two rows, with different labels")
    return sorted(first.values(), key=lambda entry: entry.name)


def _cells(album: Album, found: Round, given: np.ndarray, classes: list[str]) -> dict[str, dict[str, object]]:
    sides = dict.fromkeys(found.sample.tolist(), "val") | dict.fromkeys(found.tested.tolist(), "test")
    guesses, confidences = found.probabilities.argmax(1).tolist(), found.probabilities.max(1).tolist()
    cells: dict[str, dict[str, object]] = {}
    for row, entry in enumerate(album.entries):
        own = cells[entry.name] = {"split": entry.split}
        if given[row] != UNLABELLED:
            own["split"] = entry.split if entry.split in ("val", "test") else sides.get(row, "train")
        elif album.problems[row]:
            own |= {"usable": "false", "reason": PROBLEMS[album.problems[row]]}
        elif confidences[row] > 0:
            own |= dict.fromkeys(("label", "guess"), classes[guesses[row]]) | {"source": "model"}
            own |= {"confidence": round(confidences[row], 4), "usable": "true"}
            own |= {} if found.usable[row] else {"usable": "false", "reason": NOVEL}
    return cells


def _score(found: Round, given: np.ndarray) -> Score | None:
    right, total = int(found.right.sum()), len(found.right)
    if not total:
        return None
    return Score(labels=int((given != UNLABELLED).sum()), right=right, total=total, interval=interval(right, total))


def _summary(album: Album, found: Round, given: np.ndarray, ledger: Ledger) -> list[str]:
    def tally(numbers: np.ndarray) -> str:
        counts = Counter(numbers.tolist())
        names = dict(enumerate(ledger.classes)) | ({NOT_A_CLASS: UNUSABLE} if counts[NOT_A_CLASS] else {})
        return f"{len(numbers)} pictures ({', '.join(f'{name}: {counts[number]}' for number, name in names.items())})"

    guesses, answered = found.probabilities.argmax(1), ~np.isnan(found.probabilities[:, 0])
    changed = sum(bool(line.changed_in) for line in ledger.lines.values())
    lines = [f"People labelled {tally(given[given != UNLABELLED])}. New or changed since the last round: {changed}."]
    if gone := sum(bool(line.label) for line in ledger.lines.values()) - int((given != UNLABELLED).sum()):
        lines.append(f"Labels kept for pictures that are missing: {gone}.")
    if answered.any():
        lines.append(
            f"The model labelled {tally(np.where(found.usable, guesses, -1)[answered & (given == UNLABELLED)])}."
        )
    else:
        lines.append("There is no model yet: it needs labelled pictures of two classes.")
    if skipped := Counter(PROBLEMS[problem] for problem in album.problems.tolist() if problem):
        lines.append(f"Left out: {', '.join(f'{count} {problem}' for problem, count in skipped.items())}.")
    if score := _score(found, given):
        low, high = score.interval
        lines.append(
            f"Trained without the random sample, it has {score.right} of {score.total} right there: "
            f"an accuracy of {low:.0%} to {high:.0%}, with 95% confidence."
        )
    elif answered.any():
        lines.append("Its accuracy is unknown until the pictures picked at random have labels.")
    return lines


def _write_review(album: Album, found: Round, ledger: Ledger, summary: list[str]) -> Path:
    cards = []
    for number, (row, reason) in enumerate(found.picks.items(), 1):
        name, chances = album.entries[row].name, found.probabilities[row]
        picture = read_picture(album.root / name, 480)
        picture.thumbnail((480, 480))
        card = {
            "file": path_cell(name),
            "reason": reason,
            "labelled_before": ledger.lines[name].label,
            "number": number,
        }
        # The sample judges the model, so whoever labels it must not see the guess.
        if reason == "uncertain":
            card |= {"guess": ledger.classes[chances.argmax()], "confidence": round(float(chances.max()), 4)}
        cards.append(card | {"picture": picture})
    write_table(ledger.review, REVIEW_COLUMNS, [[card.get(key) for key in REVIEW_COLUMNS] for card in cards])
    page = ledger.review.with_suffix(".html")
    template = Path(__file__).with_name("review.html")
    write_text(
        page,
        render_page(template, name=album.root.resolve().name, summary=summary, cards=cards, classes=ledger.classes),
    )
    return page
