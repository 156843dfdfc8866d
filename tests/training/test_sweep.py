import csv
import json
from pathlib import Path

import pytest
import wandb
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from muntin.training.sweep import _slots
from muntin.training.sweep_file import SweepFile


@pytest.mark.slow
def test_the_agents_command_logs_the_sweeps_metric_pictures_and_config(muntin, tiny, monkeypatch):
    search, logged = SweepFile("sgan_sweep.yaml"), {}
    parameters = search.suggest([]) | {"model.init_args.adversarial_weight": 0.05}
    flags = create_sweep_command_args({"args": {name: {"value": value} for name, value in parameters.items()}})["args"]
    assert search.command[:4] == ["${env}", "${interpreter}", "${program}", "fit"] and search.command[-1] == "${args}"
    finish, log = wandb.Run.finish, wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda run, data, **kw: (logged.update(data), log(run, data, **kw)))
    monkeypatch.setattr(wandb.Run, "finish", lambda run, **kw: (logged.update(run.config), finish(run, **kw)))
    for _ in range(2):
        muntin(*search.command[3:-1], *tiny, *flags)
    assert logged[search.metric] > 0 and isinstance(logged["generated"][0], wandb.Image) and "predictions" in logged
    assert logged["model"]["init_args"]["lr"] == parameters["model.init_args.lr"]
    assert len(list(Path("runs").glob("*/wandb/offline-run-*/*.wandb"))) == 2


@pytest.mark.slow
def test_a_sweep_outlives_a_failed_trial_and_ranks_the_rest(muntin, tiny, capsys):
    config = SweepFile("sgan_sweep.yaml").config | {"method": "grid"}
    config["parameters"] = {
        "model.init_args.lr": {"values": [-1, 1e-6, 1e-3]},
        "model.init_args.stages": {"value": None},
    }
    Path("grid.yaml").write_text(yaml.safe_dump(config).replace("1.0e-06", "1e-6"))
    sweep = ["sweep", "grid.yaml", "--count", "5", "--parallel", "2", "--out", "s", "--", *tiny]
    muntin(*sweep)
    first, second, failed = csv.DictReader(Path("s/results.csv").read_text().splitlines())
    assert float(first["val/loss"]) < float(second["val/loss"]) and "lr must be above 0" in failed["status"]
    assert float(first["val/loss"]) == json.loads(Path("s", first["trial"], "best.json").read_text())["loss"]
    assert yaml.safe_load(Path("s", first["trial"], "config.yaml").read_text())["model"]["init_args"]["stages"] is None
    capsys.readouterr()
    muntin(*sweep)
    assert "of 5" not in (again := capsys.readouterr().out) and first["trial"] in again


def test_bayes_learns_from_finished_failed_and_running_trials():
    search, past = SweepFile("sgan_sweep.yaml"), []
    for score, failed in [(1.0, False), (None, True), (0.5, False), (0.7, False), (None, False), (None, False)]:
        past.append((search.suggest(past), score, failed))
    rates = {parameters["model.init_args.lr"] for parameters, _, _ in past}
    assert len(rates) == 6 and all(3e-4 <= rate <= 5e-3 for rate in rates)


def test_each_trial_gets_its_own_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in _slots(None)] == ["4", "6"]


def test_the_classifiers_sweep_file_gives_a_command_that_trains(muntin, tiny_classifier):
    search = SweepFile("soft_story_sweep.yaml", tiny_classifier)
    arguments = search.arguments(search.suggest([]) | {"model.init_args.backbone": "test_vit"})
    muntin(*arguments, "--out", "trial")
    assert json.loads(Path("trial/best.json").read_text())[search.metric.removeprefix("val/")] > 0
    assert yaml.safe_load(Path("trial/config.yaml").read_text())["model"]["init_args"]["side"] == 168


def test_the_segmentation_sweep_file_gives_a_command_that_trains(muntin, tiny_segmenter):
    search = SweepFile("unet_sweep.yaml", tiny_segmenter)
    muntin(*search.arguments(parameters := search.suggest([])), "--trainer.max_steps=2", "--out", "trial")
    assert json.loads(Path("trial/best.json").read_text())[search.metric.removeprefix("val/")] > 0
    settings = yaml.safe_load(Path("trial/config.yaml").read_text())["model"]["init_args"]
    assert settings["lr"] == parameters["model.init_args.lr"]
