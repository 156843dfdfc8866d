"""Times every command and its Python function from a cold start, with peak memory, and prints a Markdown table.

    python benchmarks/command_speed.py [JOB ...] [--work DIR] [--runs small function large] [--again]

A JOB is a row's name, or a pattern such as 'inventory *'. Results are kept in DIR/results.json, so a stopped run goes
on; --again measures the chosen rows anew. Use an idle machine. The inputs are made from $MUNTIN_DATA.

Each run is a fresh process with an empty Muntin cache. Pretrained weights are on disk, and Python's bytecode is
compiled, as pip leaves it. The large input is ten times the usual one. Training takes two steps at either size, so that
a row shows what grows with the data. Classifiers have the small DINOv2 at 28 pixels a side; classifier_speed.py times
the default one. No web service is asked. `studio` is timed until it has sent its first page, which for labels follows a
first round with the default backbone.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from measure import CLI, Cost, measure

from muntin.cli import COMMANDS
from muntin.inventory.commands import inventory

HERE = Path(__file__).parent
RUNS = ("small", "function", "large")


@dataclass(frozen=True)
class Input:
    """What the function `maker` of command_inputs.py makes, and how many of them are few and how many usual."""

    maker: str
    unit: str
    small: int
    usual: int


@dataclass(frozen=True)
class Job:
    """A row. Its name is the command, and after a comma what sets the row apart.

    `args` and `options` are the function's arguments. In them, <in> stands for the input's folder, <out> for a new
    one, and <classifier> for a checkpoint.
    """

    name: str
    input: Input | None = None
    args: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def words(self) -> list[str]:
        return self.name.partition(",")[0].split()

    def command(self) -> list[str]:
        options = [f"--{key}={v if isinstance(v, str) else json.dumps(v)}" for key, v in self.options.items()]
        return [*CLI, *self.words, *self.args, *options]

    def function(self) -> list[str]:
        module, name = COMMANDS[self.words[0]][0], self.words[-1]
        log = "import logging, sys; logging.basicConfig(stream=sys.stdout, format='%(message)s')"
        call = f"from {module} import {name}; {name}(*{self.args!r}, **{self.options!r})"
        return [sys.executable, "-u", "-c", f"{log}; logging.getLogger('muntin').setLevel('INFO'); {call}"]


CMP = Input("cmp", "façades", 10, 378)
FACADES = Input("facades", "photos", 1, 6)
WINDOWS = Input("windows", "windows", 1, 500)
CITY_MODEL = Input("city_model", "buildings", 1, 4)
STREETS = Input("streets", "pictures", 20, 100)
FEW_LABELS = Input("few_labels", "pictures", 20, 100)
CUBES = Input("cubes", "photos", 16, 100)
HOUSES = Input("houses", "houses", 1, 2)
TABLE = Input("table", "rows", 300, 10_000)
MAPPED_TOWN = Input("mapped_town", "buildings", 384, 2000)
PICTURED_TOWN = Input("pictured_town", "buildings", 384, 384)

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
TWO_STEPS, OUT = ["--trainer.max_steps=2"], {"out": "<out>"}
ON_CMP = ["--config=sgan.yaml", "--config=cmp.yaml", "--data.root=<in>", "--data.rendered_count=200"]
ON_CUBES = ["--config=cvat.yaml", "--data.root=<in>"]
ON_STREETS = ["--config=soft_story.yaml", "--data.root=<in>", f"--model.backbone={BACKBONE}", "--model.side=28"]
SHORT_UNET = [*ON_CUBES, "--data.rendered_count=8", *TWO_STEPS]
STUDIO = {"port": 0, "browser": False, **OUT}

JOBS = [
    Job("--help"),
    Job("fit, windows", CMP, [*ON_CMP, *TWO_STEPS, "--out=<out>"]),
    Job("fit, classifier", STREETS, [*ON_STREETS, "--out=<out>"]),
    Job("fit, segmentation", CUBES, ["--config=unet.yaml", *SHORT_UNET, "--out=<out>"]),
    *(Job(name, CUBES, ["--ckpt_path=cubes", *ON_CUBES, "--out=<out>"]) for name in ("validate", "test")),
    Job("predict, windows", WINDOWS, options={"ckpt_path": "reader", "input": "<in>", **OUT}),
    Job("predict, classifier", STREETS, options={"ckpt_path": "<classifier>", "input": "<in>", **OUT}),
    Job("label", FEW_LABELS, ["<in>"], {"backbone": BACKBONE, "side": 28, **OUT}),
    Job("facade, photos", FACADES, ["<in>"], OUT),
    Job("facade, CityGML", CITY_MODEL, ["<in>/town.gml"], OUT),
    *(
        Job(f"inventory {step}", MAPPED_TOWN, ["<in>/city.yaml"], OUT)
        for step in ("records", "geocode", "merge", "export", "map")
    ),
    *(Job(f"inventory {step}", PICTURED_TOWN, ["<in>/city.yaml"], OUT) for step in ("images", "vision", "build")),
    Job("inventory impute", TABLE, ["<in>/table.csv"], {"columns": "year,stories,occupancy", "out": "<out>/all.csv"}),
    Job("inventory example", options=OUT),
    Job("inventory rules", options={"out": "<out>/hazus.yaml"}),
    Job("plan", HOUSES, ["<in>"], OUT),
    Job("studio, façades", FACADES, ["<in>"], STUDIO),
    Job("studio, labels", FEW_LABELS, ["<in>"], STUDIO),
    Job("export", options={"ckpt_path": "reader", "out": "<out>/model.onnx"}),
    Job("sweep", CUBES, ["unet_sweep.yaml"], {"count": 1, "options": SHORT_UNET, **OUT}),
    Job("experiment", CUBES, ["cubes"], {"data": "<in>", "rows": "pspnet-parts", "length": 2 / 10_800, **OUT}),
    Job("fetch", CUBES, ["--config=unet.yaml", *SHORT_UNET]),
]


class Bench:
    """A work folder: the inputs, the last run's outputs, and the results so far."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.file = folder, folder / "results.json"
        self.results: dict[str, dict[str, Cost]] = json.loads(self.file.read_text()) if self.file.exists() else {}
        self.env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
        self.env |= {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "MUNTIN_CACHE": str(folder / "run/cache")}

    def run(self, job: Job, runs: list[str]) -> None:
        """Measure what the job has no result for."""
        kept = self.results.setdefault(job.name, {})
        for run in RUNS[: 3 if job.input else 2 if job.words[0] in COMMANDS else 1]:
            if run in runs and run not in kept:
                count = 0 if not job.input else 10 * job.input.usual if run == "large" else job.input.small
                command = job.function() if run == "function" else job.command()
                kept[run] = cost = self._measure(self._filled(command, job.input, count))
                print(f"{job.name} ({run}): {cost.seconds:.1f} s, {cost.cpu:.1f} s of CPU", file=sys.stderr)
                self.file.with_suffix(".new").write_text(json.dumps(self.results))
                self.file.with_suffix(".new").replace(self.file)

    def _measure(self, command: list[str]) -> Cost:
        """A run that had to compile libraries is repeated."""
        while True:
            shutil.rmtree(self.folder / "run", ignore_errors=True)
            before, cost = self._compiled(), measure(*command, env=self.env)
            if self._compiled() < before + 50:
                return cost

    def _compiled(self) -> int:
        return sum(len(names) for _, _, names in os.walk(self.folder / "bytecode"))

    def _filled(self, command: list[str], given: Input | None, count: int) -> list[str]:
        """The command with paths for its placeholders. What they name is made if it is missing."""
        paths = {"<out>": self.folder / "run/out"}
        if given:
            script = [sys.executable, str(HERE / "command_inputs.py"), given.maker, str(count)]
            paths["<in>"] = self._made(f"{given.maker}-{count}", script)
        if any("<classifier>" in word for word in command):
            fit = self._filled([*CLI, "fit", *ON_STREETS, "--out"], STREETS, STREETS.small)
            paths["<classifier>"] = self._made("classifier", fit) / "best.ckpt"
        for mark, path in paths.items():
            command = [word.replace(mark, path.as_posix()) for word in command]
        return command

    def _made(self, name: str, command: list[str]) -> Path:
        """An input's folder. `command`, with a folder as its last word, fills it."""
        folder, scratch = self.folder / "inputs" / name, self.folder / "inputs/unfinished"
        if not folder.exists():
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(parents=True)
            subprocess.run([*command, scratch], env=self.env, check=True, stdout=subprocess.DEVNULL)
            scratch.rename(folder)
        return folder

    def row(self, job: Job) -> str:
        costs = {run: Cost(*cost) for run, cost in self.results[job.name].items()}
        small, function, large = (
            f"{costs[run].seconds:.1f} s, {costs[run].gigabytes:.2f} GB" if run in costs else "" for run in RUNS
        )
        sizes = f"{job.input.small:,} and {10 * job.input.usual:,} {job.input.unit}" if job.input else ""
        command, comma, rest = job.name.partition(",")
        return f"| `{command}`{comma}{rest} | {sizes} | {small} | {function} | {large} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["*"], help="; ".join(job.name for job in JOBS))
    parser.add_argument("--work", type=Path, default=Path("runs/command_speed"))
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--again", action="store_true")
    options = parser.parse_args()
    if missing := {*COMMANDS, *inventory} - {word for job in JOBS for word in job.words}:
        parser.error(f"no job times {', '.join(sorted(missing))}")

    def matching(pattern: str) -> list[Job]:
        found = [job for job in JOBS if fnmatch(job.name, pattern) or pattern in (job.words[0], " ".join(job.words))]
        return found or parser.error(f"no job is named {pattern}")

    jobs = {job.name: job for pattern in options.jobs for job in matching(pattern)}
    bench = Bench(options.work.absolute())
    for name in jobs if options.again else ():
        bench.results.pop(name, None)
    for job in jobs.values():
        bench.run(job, options.runs)
    print("| command | small and large input | small | small, from Python | large |\n|---|---|---|---|---|")
    print(*map(bench.row, jobs.values()), sep="\n")


if __name__ == "__main__":
    main()
