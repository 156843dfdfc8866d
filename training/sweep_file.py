"""A W&B sweep file: what to try next, and the `fit` that tries it."""

import json
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import yaml

from muntin.configs import find_config
from muntin.files.documents import not_yaml
from muntin.files.errors import InputError, require

with warnings.catch_warnings(action="ignore"):  # It is written for pydantic 1.
    import sweeps
    from sweeps.config import schema_violations_from_proposed_config


class SweepFile:
    """A checked sweep file.

    Args:
        name: Its path, or the name of a packaged one.
        options: More options for each `fit`. They beat the file's command, and the swept parameters beat them.
    """

    def __init__(self, name: str, options: Sequence[str] = ()) -> None:
        self.path, self.options = find_config(name), list(options)
        try:
            self.config: dict[str, Any] = yaml.load(self.path.read_bytes(), _Loader)
        except yaml.YAMLError as error:
            raise not_yaml(self.path, error) from None
        given = self.config if isinstance(self.config, dict) else {}
        lacking = ", ".join(key for key in ("method", "metric", "parameters", "command") if key not in given)
        require(not lacking, f"{self.path}: a sweep file needs {lacking}; see the manual's page on training")
        try:
            violations = schema_violations_from_proposed_config(self.config)
        except (ValueError, TypeError, LookupError, AttributeError) as error:  # It trusts the file's shape.
            violations = [str(error)]
        for violation in violations:
            raise InputError(f"{self.path}: {' '.join(violation.split())[:300]}")
        self.command = [str(word) for word in self.config["command"]]
        require("fit" in self.command, f"{self.path}: its command must run fit, as in sgan_sweep.yaml")
        macros = {"${args}", "${args_json}"} & set(self.command)
        require(macros, f"{self.path}: its command needs ${{args}}, or --config and ${{args_json}}")
        self.metric: str = self.config["metric"]["name"]
        require(self.metric.startswith("val/"), f"{self.path}: the metric must be a validation one, such as val/loss")
        self.maximise = self.config["metric"].get("goal") == "maximize"
        self.identity = json.dumps([self.config, self.options], sort_keys=True, default=str)

    def suggest(self, past: Sequence[tuple[dict[str, Any], float | None, bool]]) -> dict[str, Any] | None:
        """Parameters to try, given each trial's (parameters, score, failed). None when a grid is used up."""
        runs = [
            sweeps.SweepRun(
                config={name: {"value": value} for name, value in parameters.items()},
                summary_metrics={} if score is None else {self.metric: score},
                state="failed" if failed else "running" if score is None else "finished",
            )
            for parameters, score, failed in past
        ]
        np.random.seed(len(past))
        try:
            with warnings.catch_warnings(action="ignore"):
                run = sweeps.next_run(self.config, runs)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.path}: {error}") from None
        return run and {name: _plain(entry["value"]) for name, entry in run.config.items()}

    def arguments(self, parameters: dict[str, Any]) -> list[str]:
        """The command from `fit` on. Parameters go in as JSON, which carries null and keeps 5.0 from an integer."""
        words = self.command[self.command.index("fit") :]
        if "${args_json}" in words:
            at = words.index("${args_json}")
            words[at - 1 : at + 1] = []
        return [*(word for word in words if word != "${args}"), *self.options, "--config", json.dumps(parameters)]


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


class _Loader(yaml.SafeLoader):
    """Reads 1e-4 as a number, as W&B does."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), "-+.0123456789")
