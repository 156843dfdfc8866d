"""The neural engine: `SURFTask`, trained on the trials. It alone needs torch."""

import logging
import warnings

import numpy as np
import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from scipy.special import log_softmax
from torch.utils.data import DataLoader

from muntin.inventory.surf import forecast as forecasts
from muntin.inventory.surf.donors import Donors
from muntin.inventory.surf.evidence import Evidence, Witness
from muntin.inventory.surf.likeness import compare, score
from muntin.lightning_modules.surf import SURFTask
from muntin.networks import Tensors

EPOCHS, BATCH, MOST_ROWS = 4, 128, 12_000


class Neural:
    """Starts from the likeness weights, and also sees each donor's value and how many of the others agree with it."""

    def __init__(self, witness: Witness, evidence: Evidence, seed: int) -> None:
        self.witness, self.column = witness, witness.column
        donors = evidence.donors[np.random.default_rng(seed).permutation(len(evidence.donors))[:MOST_ROWS]]
        inputs, values = self._inputs(donors), self.column.scaled if self.column.numeric else self.column.codes
        inputs |= {"values": torch.from_numpy(values[donors.rows]), "truth": torch.from_numpy(values[donors.asked])}
        loader: DataLoader[int] = DataLoader(
            range(len(donors)),  # type: ignore[arg-type]
            BATCH,
            shuffle=True,
            collate_fn=lambda rows: {name: tensor[rows] for name, tensor in inputs.items()},
        )
        for name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.WARNING)
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            torch.default_generator.manual_seed(seed)
            self.task = SURFTask(inputs["pairs"].shape[2], self.column.numeric)
            trainer = Trainer(devices=1, max_epochs=EPOCHS, barebones=True, plugins=[LightningEnvironment()])
            trainer.fit(self.task, loader)

    def __call__(self, evidence: Evidence) -> np.ndarray:
        with torch.no_grad():
            weights = self.task.network(**self._inputs(evidence.donors)).numpy()
        return forecasts.from_donors(self.column, evidence.donors.rows, weights)

    def _inputs(self, donors: Donors) -> Tensors:
        column, witness = self.column, self.witness
        pairs = compare(witness.town, witness.clues or [], donors)
        prior = log_softmax(score(pairs, witness.likeness, donors.twice), 1)
        codes, weights = column.codes[donors.rows], np.exp(prior)
        agreeing = np.einsum("nij,nj->ni", codes[:, :, None] == codes[:, None], weights) - weights
        more = [prior.clip(-12) / 4, np.sqrt(agreeing.clip(0)), np.log(column.shares[codes]) / 4]
        if column.numeric:
            values = column.scaled[donors.rows]
            off = values - (weights * values).sum(1, keepdims=True)
            more += [values, off, np.abs(off)]
        return {
            "pairs": torch.from_numpy(np.dstack([pairs, *more]).astype(np.float32)),
            "prior": torch.from_numpy(prior),
        }
