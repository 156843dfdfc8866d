"""The settings of the selected windows' cluster."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from nicegui import ui

from muntin.facade.editing import Edit, same_panes
from muntin.facade.overlay import colour_of
from muntin.facade.restyle import changed
from muntin.files.words import counted
from muntin.grammar.sketch import structure_lines
from muntin.grammar.structure import MAX_PANES, Structure
from muntin.studio.server import address_of
from muntin.studio.widgets import box, button, path_of

Change = Callable[..., None]
"""Takes the name of one of `Edit`'s changes, and its options. It applies to the selected windows."""


class Panel:
    def __init__(self, change: Change) -> None:
        self.change, self.suggested, self.structure = change, list[Structure](), Structure(1, 1)
        self.seen: object = None
        self.plain = False
        with box("stack") as self.whole:
            self.selection = ui.label().classes("note")
            with box("line"):
                button("Group", partial(change, "group"), "G").tooltip(
                    "Make the selected windows a cluster of their own"
                )
                button("Ungroup", partial(change, "ungroup"), "U").tooltip("Read each selected window alone")
                button("Delete", partial(change, "delete"), "Del")
            with box("line"):
                self.swatch, self.title = ui.icon("square", size="20px"), ui.label().classes("title")
            self.close_up = ui.element("img").classes("close-up").props('alt="The selected windows"')
            self.about = ui.label().classes("note")
            self.choices = []
            with box("line"):
                for rank in range(3):
                    with box("choice").on("click", partial(self.pick, rank)) as choice:
                        with ui.element("svg").props('viewBox="-4 -4 108 108"'):
                            drawing = ui.element("path")
                        self.choices.append((choice, drawing, ui.label()))
                        ui.label(str(rank + 1)).classes("key").style("display: inline-block; margin: 0")
            self.counts = {
                name: self._stepper(text, name)
                for text, name in (("Rows", "rows"), ("Columns", "cols"), ("Top row", "top_cols"))
            }
            self.sliders = {"transom": self._slider("Transom", "transom", 0.1, 0.9, 0.01, self.set)}
            with box("setting"):
                ui.label("Arch")
                self.arch = ui.checkbox().props("dense aria-label=Arch").on("click", lambda: self.flip_arch())
            self.confirm = button("Confirm, and go on", partial(change, "confirm_and_go_on"), "Enter", "check")
            self.unconfirm = button("Take the confirmation back", partial(change, "confirm", confirmed=False))
            self.sliders["bar"] = self._slider("Bar width", "bar", 0, 0.2, 0.005, partial(change, "set_style"))
            self.sliders["depth"] = self._slider("Depth", "depth", 0, 0.5, 0.01, partial(change, "set_style"))
            with box("line"):
                self.colours = {name: self._colour(name) for name in ("frame", "glass", "border")}

    def pick(self, rank: int) -> None:
        if rank < len(self.suggested):
            self.change("set_structure", **asdict(self.suggested[rank]))

    def flip_arch(self) -> None:
        self.set(arch=not self.structure.arch)

    def set(self, **parts: Any) -> None:
        """A plain opening starts from the structure that is shown for it."""
        self.change("set_structure", **(asdict(changed(self.structure, **parts)) if self.plain else parts))

    def show(self, edit: Edit, selected: Sequence[int], unbuilt: int) -> None:
        self.whole.set_visibility(bool(selected))
        if not selected:
            self.suggested = []
            return
        cluster, members = edit.cluster(selected[0]), edit.members(selected)
        clusters = len({edit.cluster(one).id for one in selected})
        self.structure, sure = cluster.structure, all(edit.instances[one].confirmed for one in members)
        self.swatch.style(f"color: {colour_of(cluster)}")
        self.title.text = (
            f"{f'{clusters} clusters' if clusters > 1 else f'Cluster {cluster.id}'}: {counted(len(members), 'window')}"
        )
        state = "Confirmed." if sure else "Not confirmed."
        state = state if cluster.legible else f"Illegible, and {'confirmed' if sure else 'built'} as a plain opening."
        self.about.text = f"{state} The model's best answers:"
        shown = list(dict.fromkeys([*selected, *members]))[:4]
        if (seen := (edit.sheet, [edit.box(one) for one in shown])) != self.seen:
            self.seen, self.close_up.props["src"] = seen, address_of(edit.close_up(shown), 800)
        self.selection.text = f"{len(selected)} selected" + f"; {unbuilt} not built, for want of room" * bool(unbuilt)
        self.confirm.text = "Confirm, and go on" if cluster.legible else "Keep it plain, and go on"
        self.confirm.set_visibility(not sure)
        self.unconfirm.set_visibility(sure)

        found, grammar = edit.suggestions(members), cluster.grammar
        self.suggested, self.plain = [structure for structure, _ in found], not cluster.legible
        self.structure = self.suggested[0] if self.plain else self.structure
        width, height = (100 * side / max(grammar.width, grammar.height) for side in (grammar.width, grammar.height))
        frame = (50 - width / 2, 50 - height / 2, 50 + width / 2, 50 + height / 2)
        for (choice, drawing, text), (structure, chance) in zip(self.choices, found, strict=True):
            drawing.props["d"] = path_of(structure_lines(frame, asdict(structure)))
            text.text = f"{structure.rows}×{structure.cols} · {chance:.0%}"
            same = cluster.legible and same_panes(structure, self.structure)
            choice.classes(replace="choice chosen" if same else "choice")
        for name, (row, text) in self.counts.items():
            text.text = str(getattr(self.structure, name))
            row.set_visibility(name != "top_cols" or (self.structure.rows > 1 and self.structure.cols > 1))
        values = {
            "transom": self.structure.transom,
            "bar": grammar.border.frame.width,
            "depth": grammar.border.frame.depth,
        }
        for name, (row, slider, text) in self.sliders.items():
            row.set_visibility((value := values[name]) is not None)
            slider.value = value or 0
            text.text = f"{100 * (value or 0):.2g}{'%' if name == 'transom' else ' cm'}"
        self.arch.value = bool(self.structure.arch)
        for name, field in self.colours.items():
            field.props["value"] = getattr(cluster.materials, name)

    def _stepper(self, text: str, name: str) -> tuple[ui.element, ui.label]:
        def step(by: int) -> None:
            self.set(**{name: min(max(1, getattr(self.structure, name) + by), MAX_PANES)})

        with box("setting") as row:
            ui.label(text)
            with box("line"):
                button("", partial(step, -1), icon="remove").props(f'size=sm aria-label="{text}: fewer"')
                value = ui.label()
                button("", partial(step, 1), icon="add").props(f'size=sm aria-label="{text}: more"')
        return row, value

    def _slider(
        self, text: str, name: str, low: float, high: float, step: float, change: Change
    ) -> tuple[ui.element, ui.slider, ui.label]:
        def released(event: Any) -> None:
            change(**{name: float(event.args)})

        with box("setting") as row:
            ui.label(text)
            slider = ui.slider(min=low, max=high, step=step).props(f'dense aria-label="{text}"').on("change", released)
            return row, slider, ui.label()

    def _colour(self, name: str) -> ui.element:
        ui.label(name.capitalize())
        field = ui.element("input").props(f"type=color aria-label={name.capitalize()}").style("width: 40px")
        return field.on(
            "change",
            lambda event: self.change("set_style", **{name: event.args}),
            js_handler="event => emit(event.target.value)",
        )
