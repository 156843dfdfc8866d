"""The `sweep` command: a W&B sweep file, run on this machine with no account."""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel

from muntin.files.atomic import write_text
from muntin.files.documents import read_json
from muntin.files.errors import MuntinError, require
from muntin.files.folders import holding, out_folder, wait_for
from muntin.files.parallel import cores
from muntin.files.tables import write_table
from muntin.training.sweep_file import SweepFile
from muntin.training.terminal import print_table

log = logging.getLogger(__name__)

CLI = str(Path(__file__).parents[1] / "cli.py")


@dataclass
class Trial:
    """One `fit`. It has a score or an error once it has ended."""

    name: str
    parameters: dict[str, Any]
    score: float | None = None
    error: str = ""


class State(BaseModel):
    """`sweep.json`."""

    format: Literal[1] = 1
    search: str
    trials: list[Trial]


def sweep(
    file: str, count: int = 8, parallel: int | None = None, out: str | None = None, options: list[str] | None = None
) -> Path:
    """Run a W&B sweep file on this machine, and rank its trials in `results.csv`.

    Args:
        file: A sweep file, or the name of a packaged one.
        count: How many trials to run, those already in `out` included.
        parallel: How many trials run at once; by default one for each GPU, or one.
        out: The folder to write to; by default a new one under runs/. The same folder continues a sweep.
        options: More options for every trial's `fit`. On the command line, put them last, after `--`.
    """
    require(count >= 1 and (parallel is None or parallel >= 1), "--count and --parallel must be at least 1")
    search, folder = SweepFile(file, options or []), out_folder(out, "sweep")
    state, trials = folder / "sweep.json", []
    with holding(folder):
        if state.is_file():
            saved = read_json(state, State)
            same = saved.search == search.identity
            require(same, f"{folder}: holds a sweep with another file or other options; choose another --out")
            trials = saved.trials
        _run(search, trials, count, _slots(parallel), folder)
        return _rank(search, trials, folder)


def _slots(parallel: int | None) -> list[dict[str, str]]:
    """An environment for each trial that can run at once: its own GPU, and its share of the cores."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = (visible.split(",") if visible else [str(i) for i in range(64)])[: torch.cuda.device_count()]
    parallel = parallel or len(gpus) or 1
    common = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    common["OMP_NUM_THREADS"] = str(max(1, cores() // parallel))
    return [
        {**os.environ, **common, **({"CUDA_VISIBLE_DEVICES": gpus[i % len(gpus)]} if gpus else {})}
        for i in range(parallel)
    ]


def _run(search: SweepFile, trials: list[Trial], count: int, slots: list[dict[str, str]], folder: Path) -> None:
    waiting = [trial for trial in trials if trial.score is None and not trial.error]
    for trial in waiting:  # It may have outlived a sweep that was killed.
        wait_for(folder / trial.name)
    running: dict[int, tuple[Trial, subprocess.Popen[bytes]]] = {}

    def save() -> None:
        write_text(folder / "sweep.json", State(search=search.identity, trials=trials).model_dump_json(indent=2))

    def next_trial() -> Trial | None:
        if waiting or len(trials) >= count:
            return waiting.pop(0) if waiting else None
        parameters = search.suggest([(trial.parameters, trial.score, bool(trial.error)) for trial in trials])
        if parameters is not None:
            trials.append(Trial(f"trial-{len(trials) + 1:03d}", parameters))
            save()
        return None if parameters is None else trials[-1]

    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        while True:
            while len(running) < len(slots) and (found := next_trial()):
                trial, slot = found, min(set(range(len(slots))) - set(running))
                command = [sys.executable, CLI, *search.arguments(trial.parameters), f"--out={folder / trial.name}"]
                log.info("%s of %d: %s", trial.name, count, json.dumps(trial.parameters))
                with (folder / f"{trial.name}.log").open("ab") as output:
                    running[slot] = trial, subprocess.Popen(command, stdout=output, stderr=output, env=slots[slot])
            if not running:
                return
            time.sleep(0.2)
            for slot, (trial, process) in list(running.items()):
                if process.poll() is not None:
                    del running[slot]
                    _collect(trial, process.returncode, search.metric, folder)
                    log.info("%s: %s", trial.name, trial.error or f"{search.metric} {trial.score:.4g}")
                    save()
    finally:
        signal.signal(signal.SIGTERM, previous)
        for _, process in running.values():
            process.terminate()
        for _, process in running.values():
            process.wait()


def _collect(trial: Trial, status: int, metric: str, folder: Path) -> None:
    """Take the score of the trial's best checkpoint, or the last line of its log."""
    result = folder / trial.name / "best.json"
    if status:
        lines = (folder / f"{trial.name}.log").read_text(errors="replace").strip().splitlines()
        messages = [line.partition("muntin: error: ")[2] for line in lines if "muntin: error: " in line]
        trial.error = f"failed: {(messages or lines or [f'status {status}'])[-1][:300]}"
        return
    trial.score = json.loads(result.read_text()).get(metric.removeprefix("val/")) if result.is_file() else None
    if trial.score is None:
        trial.error = f"failed: it logged no {metric}"


def _rank(search: SweepFile, trials: list[Trial], folder: Path) -> Path:
    ranked = sorted(trials, key=lambda t: (t.score is None, (t.score or 0) * (-1 if search.maximise else 1)))
    names = list(dict.fromkeys(name for trial in trials for name in trial.parameters))
    header = ["rank", "trial", search.metric, *names, "status"]
    rows = [
        [place if t.score is not None else "", t.name, t.score, *map(t.parameters.get, names), t.error or "finished"]
        for place, t in enumerate(ranked, 1)
    ]
    write_table(folder / "results.csv", header, rows)
    shown = ([*row[:-1], str(row[-1]).partition(":")[0]] for row in rows)
    print_table([name.replace("init_args.", "") for name in header], shown)
    log.info("Wrote %s", folder / "results.csv")
    if ranked[0].score is None:
        raise MuntinError(f"every trial failed; see {folder / ranked[0].name}.log")
    return folder / "results.csv"
