"""LightningCLI, with packaged configs, run folders, and checkpoints that carry their own config."""

import argparse
import json
import logging
import os
import pydoc
import re
import warnings
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from muntin.configs import find_config
from muntin.datamodules.base import BaseDataModule
from muntin.files.checkpoints import Checkpoint, read_checkpoint
from muntin.files.errors import InputError, MuntinError, require
from muntin.files.folders import out_folder
from muntin.lightning_modules.base import BaseTask
from muntin.networks.hardware import fast_precision, keep_freed_memory
from muntin.training.callbacks import LogOutputs, RunCheckpoints, SafeCheckpointIO, StepBar
from muntin.training.csv_log import CSVLog
from muntin.training.option_errors import explain, guilty_config

TRAINER_DEFAULTS = {
    "devices": 1,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 25,
    "enable_model_summary": False,
    "use_distributed_sampler": False,  # Its padding would count some items twice.
}


class MuntinCLI(LightningCLI):
    """Parses one command's options and builds its task, data and trainer. The command then runs them.

    Attributes:
        folder: Where the command writes. Only the first process does, so only its choice of a new name counts.
        checkpoint: The one given as `--ckpt_path`, if any.
    """

    model: BaseTask
    datamodule: BaseDataModule

    def __init__(self, command: str, description: str, args: Sequence[str]) -> None:
        self.command = command
        self.checkpoint: Checkpoint | None = None
        self.name = command
        keep_freed_memory()
        _quieten_lightning()
        try:
            super().__init__(
                BaseTask,
                BaseDataModule,
                subclass_mode_model=True,
                subclass_mode_data=True,
                save_config_callback=None,
                trainer_defaults=TRAINER_DEFAULTS,
                seed_everything_default=0,
                parser_kwargs={"prog": f"muntin {command}", "description": description, "exit_on_error": False},
                args=self._prepare(list(args)),
                run=False,
                auto_configure_optimizers=False,
            )
        except ValueError as error:  # The parser wraps whatever a constructor raises.
            if isinstance(error.__cause__, MuntinError):
                raise error.__cause__ from None
            raise

    def _prepare(self, args: list[str]) -> list[str]:
        """Find the packaged configs, and put the checkpoint's own config first, so that all others beat it."""
        args = [
            part for arg in args for part in (arg.split("=", 1) if re.match("--(config|ckpt_path)=", arg) else [arg])
        ]
        first, configured = [], bool({"-c", "--config"} & set(args))
        for i, (option, value) in enumerate(pairwise(args), 1):
            if option in ("-c", "--config") and not value.lstrip().startswith("{"):
                args[i] = str(find_config(value))
                self.name = Path(value).stem if self.name == "fit" else self.name
            elif option == "--ckpt_path":
                self.checkpoint = read_checkpoint(value)
                # Its limits on the run's length would cut short a longer one that is asked for.
                new_length = configured or any(re.match(r"--trainer\.max_(epochs|steps)", arg) for arg in args)
                sections = ("model", "data") if new_length else ("model", "data", "trainer")
                first = ["--config", json.dumps({key: self.checkpoint["muntin"][key] for key in sections})]
        if not any(re.fullmatch(r"-h|--(\S+\.)?help(=.*)?", arg) for arg in args):
            require(first or self.command in ("fit", "fetch"), f"{self.command} needs --ckpt_path RUN/best.ckpt")
            named = first or configured or any(arg.startswith("--model") for arg in args)
            require(named, f"{self.command} needs a recipe, such as --config sgan.yaml")
        return first + args

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        fitting = self.command == "fit"
        again = " The same folder and config resume a run." * fitting
        parser.add_argument("--out", type=str | None, help=f"Where to write; by default, a new folder in runs/.{again}")
        use = "A checkpoint to continue from." if fitting else "The checkpoint, which brings its own model and data."
        parser.add_argument("--ckpt_path", type=str | None, help=use)
        if self.command in ("validate", "test"):
            parser.add_argument("--regressor_path", type=str | None, help="A stage-2 regressor, for the geometry.")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        try:
            self.config = parser.parse_args(args)
            if self.checkpoint and self._forget_other_root(self.checkpoint["muntin"]["data"]):
                own = json.loads(args[1]) | {"data": self.checkpoint["muntin"]["data"]}
                self.config = parser.parse_args([args[0], json.dumps(own), *args[2:]])
        except (argparse.ArgumentError, UnicodeDecodeError, RecursionError) as error:
            cause = explain(error, (action.dest for action in parser._actions))
            raise InputError(guilty_config(error, parser, args) + cause) from None

    def _forget_other_root(self, data: dict[str, Any]) -> bool:
        """Drop the checkpoint's settings that describe its own pictures, if others are asked for."""
        if self.config.data.get("init_args.root") == data["init_args"].get("root"):
            return False
        about_root = getattr(pydoc.locate(data["class_path"]), "about_root", ())
        return any([data["init_args"].pop(key, None) for key in about_root])

    def before_instantiate_classes(self) -> None:
        self.folder = out_folder(self.config.out, self.name)
        if self.checkpoint:
            made_by, asked = self.checkpoint["muntin"]["model"]["class_path"], self.config.model.class_path
            other = f"a checkpoint for {self.checkpoint['muntin']['kind']}, and the config is for another task"
            require(made_by == asked, f"{self.config.ckpt_path}: {other}")
        require(self.config.get("data"), "the config has no data section; start from a recipe such as sgan.yaml")
        # Left out, so that the file can start another run as it stands.
        settings = self.config.clone()
        del settings["out"], settings["ckpt_path"]
        self.config_text = self.parser.dump(settings, skip_none=False, skip_validation=True)
        loggers = self.config.trainer.logger
        for logger in loggers if isinstance(loggers, list) else [loggers]:
            if getattr(logger, "class_path", "").endswith("WandbLogger"):
                _place_wandb(logger.init_args, self.folder, resume=self.command == "fit")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given, fitting = self.config_init.trainer, self.command == "fit"
        loggers = given.logger if isinstance(given.logger, list) else [given.logger]
        loggers = [logger for logger in loggers if not isinstance(logger, bool | None)]
        callbacks: list[Callback] = given.callbacks if isinstance(given.callbacks, list) else [given.callbacks]
        callbacks = [callback for callback in callbacks if callback is not None]
        on_gpu = given.accelerator != "cpu" and torch.cuda.is_available()
        if given.enable_progress_bar is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
            callbacks.append(StepBar(25 if on_gpu or not os.isatty(1) else 1))
        self.csv_log, self.checkpoints = CSVLog(self.folder), RunCheckpoints(self.folder)
        if fitting:
            loggers = [self.csv_log, *loggers]
            callbacks += [self.checkpoints, LogOutputs(self.folder)]
        settings = {
            "logger": loggers or False,
            "callbacks": callbacks,
            "enable_checkpointing": fitting,
            "default_root_dir": given.default_root_dir or str(self.folder),
            "precision": given.precision or (fast_precision(given.accelerator) if fitting else "32-true"),
        }
        if given.strategy in ("auto", "ddp") and _several(given.devices, given.num_nodes, on_gpu):
            settings["strategy"] = "ddp_find_unused_parameters_true"
        try:
            trainer = super().instantiate_trainer(**settings | kwargs)
        except (ValueError, MisconfigurationException) as error:
            raise InputError(str(error)) from None
        trainer.strategy.checkpoint_io = SafeCheckpointIO()
        return trainer


def _several(devices: object, nodes: int, on_gpu: bool) -> bool:
    if nodes > 1:
        return True
    if str(devices) in ("auto", "-1"):
        return on_gpu and torch.cuda.device_count() > 1
    return len(devices) > 1 if isinstance(devices, list) else "," in str(devices) or str(devices) != "1"


def _place_wandb(options: Any, folder: Path, resume: bool) -> None:
    """Keep W&B's files in the run's folder, and continue its run when ours continues."""
    if options.save_dir == ".":
        options.save_dir = str(folder.absolute())  # Its service may have started in another folder.
    latest = folder / "wandb" / "latest-run"
    if resume and not options.id and latest.exists() and (folder / "last.ckpt").exists():
        options.id = latest.resolve().name.rpartition("-")[2]


def _quieten_lightning() -> None:
    """Drop its advertisements, and advice about loaders, resuming and overlays that does not apply to ours."""
    for name in ("lightning.pytorch.utilities.rank_zero", "lightning.fabric.utilities.seed"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in (
        "You're resuming from a checkpoint that ended",
        "The number of training batches",
        "It is recommended to use `self.log",
        "`isinstance.treespec, LeafSpec",
        "Using `DistributedSampler`",
        "find_unused_parameters=True was specified",
        r"\s*Changing class_path",  # An overlay is meant to keep the recipe's data settings.
    ):
        warnings.filterwarnings("ignore", message)
