"""The option parser's nested complaints, as one line."""

import difflib
import inspect
import pkgutil
import re
from itertools import pairwise

from jsonargparse import ArgumentParser


def explain(error: Exception, parser: ArgumentParser, args: list[str]) -> str:
    """What is wrong, in which config if it is in one, and the nearest real option to a misspelt one."""
    text = " ".join(str(error).split())
    keys = re.findall(r'Parser key "([\w.]+)"', text)
    known = {action.dest for action in parser._actions}
    if keys and (owner := re.search(r"class_path '([\w.]+)'", text)) and "not accepted" in text:
        known = {f"{keys[0]}.{name}" for name in inspect.signature(pkgutil.resolve_name(owner[1])).parameters}

    if unknown := re.search(r"[Uu]nrecognized arguments: (--?[\w.]+)|[Oo]ption '([\w.]+)'", text):
        name = ".".join([*keys, (unknown[1] or unknown[2]).lstrip("-")]).replace("init_args.", "")
        near = difflib.get_close_matches(name, known - {name}, 1, 0.8)
        text = f"there is no option --{name}" + (f". Did you mean --{near[0]}?" if near else "")
    elif keys:
        cause = re.split(r'Parser key "[\w.]+": ', text)[-1].rpartition("Errors: - ")[2]
        cause = re.split(r" - Expected a <class 'NoneType'>| Given value", cause)[0]
        cause = re.sub(r"<class '([\w.]+)'>", r"\1", cause)
        text = f"--{'.'.join(keys)}: {cause}"
    return _guilty_config(error, parser, args) + text[:400]


def _guilty_config(error: Exception, parser: ArgumentParser, args: list[str]) -> str:
    for end, (option, value) in enumerate(pairwise(args), 2):
        if option in ("-c", "--config") and not value.lstrip().startswith("{"):
            try:
                parser.parse_args(args[:end])
            except Exception as again:
                if str(again) == str(error):
                    return f"{value}: "
    return ""
