"""The errors that the command line shows as one line, with no traceback."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class MuntinError(Exception):
    """A failure that the user can act on."""


class InputError(MuntinError):
    """A file or option that cannot be used. The message names it and the cause."""


class ChangedElsewhere(MuntinError):
    """A file was changed by another program, so an edit was not saved over it."""


def require(condition: object, message: str) -> None:
    """Refuse an input unless `condition` holds."""
    if not condition:
        raise InputError(message)


def need_extra(command: str, extra: str, *packages: str) -> None:
    """Refuse a command unless the packages of its extra are installed."""
    if not all(find_spec(name) for name in packages):
        raise MuntinError(f"{command} needs the `{extra}` extra: in Muntin's checkout, run pip install '.[{extra}]'")


def message_of(error: Exception) -> str:
    """The line that the user sees."""
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def first_problem(error: ValidationError) -> str:
    """One line for a failed schema check: where the most specific problem is, and what it is."""
    problem = max(error.errors(), key=lambda found: len(found["loc"]))
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
