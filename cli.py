"""Muntin reads buildings from pictures."""

import argparse
import gc
import importlib
import io
import json
import logging
import re
import sys
import types
from collections.abc import Sequence
from pathlib import Path

if __name__ == "__main__" or "muntin" not in sys.modules:
    # Run as a script, the checkout is the package, installed or not.
    sys.modules["muntin"] = types.ModuleType("muntin")
    sys.modules["muntin"].__path__ = [str(Path(__file__).resolve().parent)]

# Each command is the function, or table of functions, of that name in its module, which is imported only when called.
COMMANDS = {
    "fit": ("muntin.training.commands", "train a recipe: fit --config sgan.yaml [--config cmp.yaml] --out RUN"),
    "validate": ("muntin.training.commands", "score a checkpoint on validation data"),
    "test": ("muntin.training.commands", "score a checkpoint on test data, and write a report"),
    "predict": ("muntin.training.predict", "read a picture or a folder of pictures with a checkpoint"),
    "label": ("muntin.labelling.label", "label many pictures from a few, and list those worth a person's look"),
    "facade": ("muntin.facade.facade", "from a photo or a textured model, make a 3D model with real windows"),
    "inventory": ("muntin.inventory.commands", "from tax records, maps and pictures, build a building inventory"),
    "plan": ("muntin.assembly.plan", "from photos of a cube house, write the plan that builds it"),
    "studio": ("muntin.studio.studio", "correct windows, or label pictures, in the browser"),
    "export": ("muntin.training.export", "write a checkpoint as an ONNX model, or as weights alone"),
    "sweep": ("muntin.training.sweep", "run a W&B sweep file on this machine, with no account"),
    "experiment": ("muntin.experiments.experiment", "run one of the papers' experiments, and write its table and plot"),
    "fetch": ("muntin.training.commands", "download and cache what a recipe needs, for nodes with no internet"),
}
NAMED_ONLY = ("predict", "export")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    listing = "\n".join(f"  {name:12}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "muntin",
        usage="%(prog)s COMMAND [options]",
        description=f"{__doc__}\n\ncommands:\n{listing}",
        epilog="`muntin COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    name = parser.parse_args(argv[:1] or ["--help"]).command

    gc.set_threshold(50_000)  # Importing torch and timm makes a million lasting objects, and collecting slows it.
    from muntin.files.errors import MuntinError, message_of

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("muntin")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stdout)], False
    log.setLevel(logging.INFO)
    try:
        _call(name, argv[1:])
    except (MuntinError, OSError) as error:
        return _fail(message_of(error))
    except MemoryError:
        return _fail("out of memory; split the input, or use a smaller batch")
    except KeyboardInterrupt:
        return 130
    return 0


def _call(name: str, args: list[str]) -> None:
    import inspect

    from jsonargparse import auto_cli

    from muntin.files.errors import InputError
    from muntin.training.option_errors import explain

    function = getattr(importlib.import_module(COMMANDS[name][0]), name)
    if callable(function) and inspect.getfullargspec(function).varargs:  # It parses LightningCLI's options itself.
        function(*args)
    else:
        if name in ("sweep", "experiment") and "--" in args:
            at = args.index("--")
            args = [*args[:at], "--options", json.dumps(args[at + 1 :])]
        for at in range(len(args) - 1, 0, -1):  # The parser would take -0.3,0,0 for an option.
            if re.match(r"-\.?\d.*,", args[at]) and args[at - 1].startswith("--"):
                args[at - 1 : at + 1] = ["=".join(args[at - 1 : at + 1])]
        try:
            auto_cli(function, args, as_positional=name not in NAMED_ONLY, prog=f"muntin {name}", exit_on_error=False)
        except argparse.ArgumentError as error:
            functions = function.values() if isinstance(function, dict) else [function]
            raise InputError(
                explain(error, (key for f in functions for key in inspect.signature(f).parameters))
            ) from None


def _fail(message: str) -> int:
    print(f"muntin: error: {message}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
