"""The option parser's nested complaints, as one line."""

import difflib
import inspect
import pkgutil
import re
from collections.abc import Iterable
from itertools import pairwise

from jsonargparse import ArgumentParser

KEY = re.compile(r'Parser key "([\w.]+)":? ?')
KINDS = {"bool": "true or false", "int": "a whole number", "float": "a number", "str": "text"}


def explain(error: Exception, options: Iterable[str]) -> str:
    """What is wrong, and the nearest of the real `options` to a misspelt one."""
    text, known = " ".join(str(error).split()), set(options)
    keys = KEY.findall(text)
    if keys and (owner := re.search(r"class_path '([\w.]+)'", text)) and "not accepted" in text:
        known = {f"{keys[0]}.{name}" for name in inspect.signature(pkgutil.resolve_name(owner[1])).parameters}

    if unknown := re.search(r"[Uu]nrecognized arguments: (--?[\w.-]+)|[Oo]ption '([\w.]+)'", text):
        name = ".".join([*keys, (unknown[1] or unknown[2]).lstrip("-")]).replace("init_args.", "")
        near = difflib.get_close_matches(name, known - {name}, 1, 0.8)
        text = f"there is no option --{name}" + (f". Did you mean --{near[0]}?" if near else "")
    elif keys:
        text = f"--{'.'.join(keys)}: {_cause(KEY.split(text)[-1])}"
    return text[:400]


def _cause(text: str) -> str:
    """What a value should have been, in words where its type is a plain one."""
    text = text.rpartition("Errors: - ")[2]
    expected = re.findall(r"Expected a (?:<class '(\w+)'>|typing.Literal\[(.*?)\])", text)
    if wanted := [
        KINDS.get(kind) or choices.replace("'", "") for kind, choices in expected if kind in KINDS or choices
    ]:
        given = re.search(r"(?:Got|Given) value: (.*)", text)
        return f"expected {', or '.join(dict.fromkeys(wanted))}" + (f"; got {given[1]}" if given else "")
    return re.sub(r"<class '([\w.]+)'>", r"\1", re.split(r" - Expected a <class 'NoneType'>| Given value", text)[0])


def guilty_config(error: Exception, parser: ArgumentParser, args: list[str]) -> str:
    """The config that causes an error and a colon, or nothing if none does."""
    for end, (option, value) in enumerate(pairwise(args), 2):
        if option in ("-c", "--config") and not value.lstrip().startswith("{"):
            try:
                parser.parse_args(args[:end])
            except Exception as again:
                if str(again) == str(error):
                    return f"{value}: "
    return ""
