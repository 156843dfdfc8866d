"""The commands that take LightningCLI's options: `fit("--config", "sgan.yaml")` is `muntin fit --config sgan.yaml`."""

import json
import logging
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml
from lightning import Trainer
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from muntin.files.atomic import remove_unfinished, write_text
from muntin.files.cache import cache_root
from muntin.files.checkpoints import read_checkpoint
from muntin.files.errors import InputError, require
from muntin.files.folders import holding
from muntin.networks.frozen import frozen
from muntin.training.curves import draw_curves
from muntin.training.kinds import kind_of
from muntin.training.lightning_cli import MuntinCLI
from muntin.training.run import HEADER, resume_point

log = logging.getLogger(__name__)


def fit(*args: str) -> Path:
    """Train a recipe, or resume its run.

    Returns:
        The run's folder.
    """
    cli = MuntinCLI("fit", "Train a recipe, or resume its run.", args)
    trainer, task, data, folder = cli.trainer, cli.model, cli.datamodule, cli.folder
    say = log.info if trainer.is_global_zero else log.debug
    resume = resume_point(folder, cli.config_text)
    # A requeued job repeats its --ckpt_path, and by then its own folder is further on.
    if cli.checkpoint and (not resume or Path(cli.config.ckpt_path).resolve().parent == folder.resolve()):
        resume = Path(cli.config.ckpt_path)
        require("loops" in cli.checkpoint, f"{resume}: weights alone cannot be resumed; use --model.init_from")
    # Before any other process starts, so that bad input is reported once and leaves no folder.
    cli.checkpoint = None
    first_step = task.restore(read_checkpoint(resume), resume) if resume else 0
    data.classes = task.classes
    data.load("fit")
    if resume:
        cli.csv_log.keep_until(first_step)
        say("Resuming %s from step %d", resume, first_step)
    else:
        task.start(data)

    with ExitStack() as stack:
        if trainer.is_global_zero:
            stack.enter_context(holding(folder))
            remove_unfinished(folder, ".ckpt")
            stack.callback(_finish_wandb, trainer)
            write_text(folder / "config.yaml", HEADER + cli.config_text)
            for logger in trainer.loggers:
                logger.log_hyperparams(yaml.safe_load(cli.config_text))
        say("Training on %s\nValidating on %s", data.described["train"], data.described["val"])
        devices = f"{trainer.world_size} × {trainer.strategy.root_device.type}, {trainer.precision}"
        say("Global batch size %d (%s). Run folder: %s", data.items_a_step * trainer.world_size, devices, folder)
        try:
            trainer.fit(task, datamodule=data, ckpt_path=resume)
        except MisconfigurationException as error:
            raise InputError(str(error)) from None
        if trainer.global_step == first_step:
            say("Nothing is left to train. For changed data or a higher --trainer.max_epochs, use another --out")
        if trainer.is_global_zero:
            if task.curves:
                draw_curves(folder / "curves.png", cli.csv_log.rows, task.curves, cli.checkpoints.best.get("step"))
            if best := cli.checkpoints.best:
                about = {"trained_on": task.trained_on, "scored_on": data.described["val"]}
                write_text(folder / "best.json", json.dumps(best | about, indent=2) + "\n")
                say("Best on validation: %s", _figures(best))
            say("Wrote %s: %s", folder, ", ".join(sorted(path.name for path in folder.glob("[!.]*"))))
    return folder


def validate(*args: str) -> dict[str, Any]:
    """Score a checkpoint on validation data, and write `metrics.json` and `report.html`."""
    return _score("validate", "val", args)


def test(*args: str) -> dict[str, Any]:
    """Score a checkpoint on test data that it has not seen, and write `metrics.json` and `report.html`."""
    return _score("test", "test", args)


def fetch(*args: str) -> None:
    """Download and cache the weights and data that a recipe needs, so that it then runs with no internet."""
    cli = MuntinCLI("fetch", "Download and cache the weights and data that a recipe needs.", args)
    cli.datamodule.load("fit")
    cli.model.start(cli.datamodule)
    log.info("Wrote the data to %s. Pretrained weights are in Hugging Face's cache (HF_HOME)", cache_root())


def _score(command: str, subset: str, args: tuple[str, ...]) -> dict[str, Any]:
    cli = MuntinCLI(command, f"Score a checkpoint on {subset} data, and write metrics.json and report.html.", args)
    trainer, task, data, folder = cli.trainer, cli.model, cli.datamodule, cli.folder
    assert cli.checkpoint
    task.restore(cli.checkpoint, Path(cli.config.ckpt_path))
    if cli.config.regressor_path:
        task.use_regressor(Path(cli.config.regressor_path))
    if task.kind != "classes":  # A classifier's cached features are found by its weights.
        frozen(task)
    data.seen, data.classes = task.seen, task.classes
    data.load(command)
    try:
        getattr(trainer, command)(task, datamodule=data, verbose=False)
    except SIGTERMException:  # Lightning would exit with 0.
        raise SystemExit(128 + signal.SIGTERM) from None
    finally:
        _finish_wandb(trainer)
    require(task.evaluation, "nothing was scored; check the --trainer.limit options")
    assert task.evaluation
    metrics: dict[str, Any] = task.evaluation.metrics | {
        "count": len(task.evaluation.truth["index"]),
        "left_out": data.left_out,
        "subset": subset,
        "scored_on": data.described[subset],
        "trained_on": task.trained_on,
        "checkpoint": cli.config.ckpt_path,
    }
    if trainer.is_global_zero:
        write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")
        write_text(folder / "report.html", kind_of(cli.checkpoint).report(task, data, metrics))
        log.info("Trained on %s\nScored on %s", metrics["trained_on"], metrics["scored_on"])
        if command == "test":
            log.info("Left out, because the checkpoint was trained or chosen on their pictures: %d", data.left_out)
        log.info(
            "%s\nWrote %s and %s", _figures(task.evaluation.metrics), folder / "metrics.json", folder / "report.html"
        )
    return metrics


def _figures(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in metrics.items() if "/" not in name)


def _finish_wandb(trainer: Trainer) -> None:
    for logger in trainer.loggers:
        if isinstance(logger, WandbLogger) and trainer.is_global_zero:
            logger.experiment.finish(exit_code=int(sys.exception() is not None))
