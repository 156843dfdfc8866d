"""JSON files, read within a limit and checked against a schema."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from muntin.files.errors import InputError, first_problem, require

Model = TypeVar("Model", bound=BaseModel)


def read_json(path: Path, schema: type[Model], limit: int = 2**24) -> Model:
    """The file's content as a `schema`, or one line on what is wrong with it."""
    require(path.is_file(), f"{path}: no such file")
    require(path.stat().st_size <= limit, f"{path}: over the limit of {limit >> 20} MiB")
    try:
        return schema.model_validate_json(path.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
