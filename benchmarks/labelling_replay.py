"""Replays the labelling loop, with the true labels answering for the person.

    python benchmarks/labelling_replay.py [--sets soft_story roofs] [--seeds 0 1]

In each of five folds the loop starts from two random labels of each class, and asks for six a round. Every answer
counts as a label, the random sample's too. Accuracy is on the fold's test pictures, which are outside the loop.
"""

import argparse

import numpy as np
import torch
from classifier_accuracy import FOLDS, SETS

from muntin.datamodules.album import Album
from muntin.datamodules.gsv import GSVDataModule
from muntin.labelling.rounds import UNLABELLED, Rounds
from muntin.networks.classifier import Classifier

BUDGETS = (10, 20, 40, 80)


def replay(name: str, seed: int, fold: int, network: Classifier) -> dict[str, float]:
    root, classes = SETS[name]
    data = GSVDataModule(str(root), classes=list(classes), test_share=1 / FOLDS, fold=fold, split_seed=seed)
    data.load("fit")
    network.set_classes(data.classes, None)
    pool = np.concatenate([data.rows["train"], data.rows["val"]])
    rounds, truth = Rounds(Album(root, [data.album.entries[row] for row in pool]), network), data.labels[pool]
    rng, none = np.random.default_rng([seed, fold]), np.zeros(len(pool), bool)
    rounds.order = rng.permutation(rounds.order)  # Or every fold would draw the same sample.
    tested = torch.from_numpy(Rounds(data.album, network).features(data.rows["test"]))

    def accuracy() -> float:
        return float((network.head.logits(tested).argmax(1).numpy() == data.labels[data.rows["test"]]).mean())

    labels, checked, results = np.full(len(pool), UNLABELLED), none.copy(), {}
    for number in range(len(classes)):
        labels[rng.choice(np.flatnonzero(truth == number), 2, replace=False)] = number
    asked = 2 * len(classes)
    for budget in BUDGETS:
        while asked < budget:
            picks = list(rounds.run(labels, min(6, budget - asked), checked, none).picks)
            labels[picks], checked[picks], asked = truth[picks], True, asked + len(picks)
        rounds.run(labels, 1, checked, none)
        results[f"{budget} labels"] = accuracy()
    head = network.head
    head.take(head.solve(rounds.features(np.arange(len(pool))), truth, data.groups[pool]))
    return results | {"all, none held out": accuracy()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    network = Classifier().eval()
    network.features.backbone.load_pretrained()
    for name in options.sets:
        results = [replay(name, seed, fold, network) for seed in options.seeds for fold in range(FOLDS)]
        print(name, ", ".join(f"{key}: {np.mean([result[key] for result in results]):.1%}" for key in results[0]))


if __name__ == "__main__":
    main()
