"""What both pages are made of. Text is only ever set as text."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from nicegui import ui

STYLE = Path(__file__).with_name("studio.css")


def begin() -> None:
    ui.add_css(STYLE.read_text(encoding="utf-8"))
    ui.colors(primary="#2a6fb0")


def box(name: str = "") -> ui.element:
    return ui.element("div").classes(name)


def button(text: str, action: Callable[..., Any], key: str = "", icon: str | None = None) -> ui.button:
    """A button that shows its key. It never keeps the focus, where Enter and the space bar would press it again."""
    with ui.button(text, on_click=action, icon=icon).props("flat dense no-caps no-wrap") as made:
        if key:
            ui.label(key).classes("key")
    return made.on("mousedown.prevent", js_handler="() => {}")


def keys(action: Callable[[str], Any], own: Iterable[str]) -> None:
    """Call `action` with names such as `g`, `ctrl+z` and `shift+arrowleft`, for the `own` keys, outside of fields."""
    ui.on("pressed", lambda event: action(event.args))
    script = Path(__file__).with_name("keys.js").read_text(encoding="utf-8")
    ui.add_body_html(f"<script>const OWN_KEYS = {json.dumps(list(own))};\n{script}</script>")


def path_of(lines: Iterable[Iterable[tuple[float, float]]]) -> str:
    """Lines as an SVG path."""
    return "".join("M" + "L".join(f"{x:.4g} {y:.4g}" for x, y in line) for line in lines)
