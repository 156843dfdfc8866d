"""JSON and YAML files, read within limits."""

from pathlib import Path

import yaml
from pydantic import BaseModel, ValidationError

from muntin.files.errors import InputError, first_problem, require

MAX_YAML_BYTES, MAX_YAML_VALUES, MAX_YAML_DEPTH = 2**20, 100_000, 32


def read_json[Model: BaseModel](path: Path, schema: type[Model], limit: int = 2**24) -> Model:
    """The file's content as a `schema`, or one line on what is wrong with it."""
    try:
        return schema.model_validate_json(_text(path, limit))
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None


def yaml_text(path: Path) -> str:
    """The text of a well-formed YAML file that stays small once its aliases are written out."""
    text, count = _text(path, MAX_YAML_BYTES), 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    try:
        for event in yaml.parse(text):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, count))
                sizes[event.anchor] = MAX_YAML_VALUES  # Until it is closed, an alias of it would hold itself.
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                sizes[anchor] = count - start
            count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            require(count <= MAX_YAML_VALUES, f"{path}: over the limit of {MAX_YAML_VALUES:,} values, aliases included")
            require(len(opened) <= MAX_YAML_DEPTH, f"{path}: nested too deeply, past {MAX_YAML_DEPTH} levels")
    except yaml.YAMLError as error:
        raise not_yaml(path, error) from None
    return text


def not_yaml(path: Path, error: yaml.YAMLError) -> InputError:
    """The library's own message quotes the line, where a key may have been pasted."""
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or getattr(error, "reason", "")
    return InputError(f"{path}: not YAML{f', at line {mark.line + 1}' if mark else ''}: {problem}")


def _text(path: Path, limit: int) -> str:
    require(path.is_file(), f"{path}: no such file")
    require(path.stat().st_size <= limit, f"{path}: over the limit of {limit >> 20} MiB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None
