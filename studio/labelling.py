"""The labelling page: one picture at a time, and one key for each class."""

import asyncio
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, Self

from nicegui import ui
from PIL import Image

from muntin.files.errors import InputError, MuntinError, message_of
from muntin.files.pictures import read_picture
from muntin.files.words import counted
from muntin.labelling.answers import Answers, Question
from muntin.labelling.history import HEAD, ROUNDS, Score
from muntin.labelling.trainer import Trainer
from muntin.studio.server import address_of
from muntin.studio.widgets import begin, box, button, keys, path_of

AHEAD, SIDE = 6, 1000
KEYS = "123456789abcdefghijklmnopq"
REASONS = {
    "uncertain": "It is among those that the model is least sure of.",
    "varied": "It is unlike the others, and there is no model yet.",
    "random": "Picked at random to measure the model, so the model's guess is hidden. Please do not skip it.",
    "doubtful": "The other labels contradict this one. Give the same label to confirm it.",
}


class Labelling:
    """What all tabs share. A folder that has had no round gets its first before the page opens."""

    def __init__(self, root: Path, folder: Path, options: dict[str, Any]) -> None:
        self.trainer, self.tabs, self.training = Trainer(root, folder, options), set[Tab](), False
        if options.keys() - {"device"} or not ((folder / ROUNDS).exists() and (folder / HEAD).exists()):
            self.trainer.retrain().result()
        self.answers = Answers(root, folder)
        self.pictures, self.maps = dict[str, str](), dict[str, Future[Image.Image]]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.trainer.close()

    async def page(self) -> None:
        tab, client = Tab(self), ui.context.client
        self.tabs.add(tab)
        client.on_delete(lambda: self.tabs.discard(tab))
        tab.show()
        await client.connected(60)
        self.answers.prepare()
        await self.look_ahead()

    def picture(self, name: str) -> str:
        if name not in self.pictures:
            self.pictures = dict(list(self.pictures.items())[-3 * AHEAD :])
            try:
                self.pictures[name] = address_of(read_picture(self.answers.root / name, SIDE), SIDE)
            except InputError:
                self.pictures[name] = ""
        return self.pictures[name]

    async def look_ahead(self) -> None:
        """Have the next pictures and their maps ready."""
        coming = self.answers.ahead(AHEAD)
        names = [question.name for question in coming if _has_map(question)]
        for name in self.maps.keys() - names:
            self.maps.pop(name).cancel()
        self.maps |= {name: self.trainer.map_of(name) for name in names if name not in self.maps and not self.training}
        for question in coming[1:3]:
            await asyncio.to_thread(self.picture, question.name)
        for tab in list(self.tabs):
            tab.preload(self.pictures.get(coming[1].name, "") if coming[1:] else "")
        await asyncio.gather(*(tab.show_map() for tab in self.tabs))

    async def changed(self) -> None:
        for tab in self.tabs:
            tab.show()
        await self.look_ahead()

    async def retrain(self) -> None:
        self.training = True
        for tab in self.tabs:
            tab.show()
        try:
            for future in self.maps.values():
                future.cancel()
            await asyncio.wrap_future(self.trainer.retrain())
        finally:
            self.training, self.maps = False, {}
            self.answers.load()


class Tab:
    def __init__(self, shared: Labelling) -> None:
        self.shared, self.answers = shared, shared.answers
        self.question: Question | None = None
        self.choices, self.mapped, self.buttons = list[str](), "", list[ui.button]()
        begin()
        with box("bar"):
            ui.label(self.answers.root.resolve().name).classes("title")
            self.name = ui.label().classes("note grow")
            self.saved = ui.label().classes("note saved")
        with box("main"):
            with box("view"):
                self.picture = ui.element("img").props('alt="The picture to label"')
            with box("view").style("flex: 0.6"):
                self.map = ui.element("img").props('alt="Its activation map"')
                self.about_map = ui.label().classes("hint")
            with box("side"):
                self.guess, self.reason = (
                    ui.label().classes("title"),
                    ui.label().classes("note").style("min-height: 40px"),
                )
                self.classes = box("stack")
                with box("line"):
                    button("Undo", partial(self.press, "z"), "Z", "undo")
                    button("Skip", partial(self.press, " "), "Space")
                ui.separator()
                button("Retrain", partial(self.press, "r"), "R", "model_training").props(remove="flat")
                self.counts, self.score = ui.label().classes("note"), ui.label().classes("note")
                self.curve = ui.html(sanitize=False)  # Numbers only.
        self.next = ui.element("img").style("display: none")
        with box("busy") as self.busy:
            ui.spinner(size="md")
            ui.label("Learning from your labels, and choosing what to ask next…")
        keys(self.press, [*KEYS, "u", "z", "ctrl+z", "backspace", " ", "r"])

    async def press(self, key: str) -> None:
        by_key = dict(zip(KEYS, self.choices[:-1], strict=False)) | {"u": self.choices[-1], " ": None}
        if key in by_key:
            await self.act(partial(self.answer, by_key[key]))
        elif key not in KEYS:
            await self.act(self.shared.retrain if key == "r" else self.answers.undo)

    def answer(self, label: str | None) -> None:
        if self.question:
            self.answers.answer(self.question, label)

    async def act(self, action: Any) -> None:
        if not self.shared.training:
            try:
                if running := action():
                    await running
            except (MuntinError, OSError) as error:
                ui.notify(message_of(error), type="negative", multi_line=True)
            await self.shared.changed()

    def show(self) -> None:
        answers = self.answers
        self.busy.visible = self.shared.training
        if self.choices != answers.choices:
            self.choices = answers.choices
            with self.classes.clear():
                hints = [*KEYS.upper(), *[""] * len(self.choices)][: len(self.choices) - 1] + ["U"]
                self.buttons = [
                    button(name, partial(self.act, partial(self.answer, name)), key)
                    for name, key in zip(self.choices, hints, strict=True)
                ]
        self.question = question = next(iter(answers.ahead(1)), None)
        address = self.shared.picture(question.name) if question else ""
        self.picture.props["src"], self.picture.visible = address, bool(address)
        if question and question.name != self.mapped:
            self.map.visible, self.mapped = False, ""
            self.about_map.text = (
                "Its activation map is on its way…" if _has_map(question) else "No guess, and so no map"
            )
        self.name.text = question.name + " cannot be read" * (not address) if question else ""
        self.guess.text = _heading(question)
        self.reason.text = (
            REASONS.get(question.reason, "")
            if question
            else "Retraining brings back skipped pictures, and finds new ones."
        )
        for name, one in zip(self.choices, self.buttons, strict=True):
            one.classes(replace="answer chosen" if question and name in (question.guess, question.before) else "answer")
        self.saved.text = f"{counted(answers.counts.total(), 'label')} saved in {answers.file.path}"
        tally = ", ".join(f"{name}: {answers.counts[name]}" for name in self.choices)
        self.counts.text = f"{tally}. New since the last training: {answers.fresh}."
        scores = answers.history.scores
        self.curve.content = _curve(scores)
        self.score.text = "Accuracy shows here once pictures picked at random have labels, and you retrain."
        if scores:
            last, (low, high) = scores[-1], scores[-1].interval
            self.score.text = (
                f"With {last.labels} labels it had {last.right} of {last.total} random pictures right: "
                f"an accuracy of {low:.0%} to {high:.0%}."
            )

    def preload(self, address: str) -> None:
        self.next.props["src"] = address

    async def show_map(self) -> None:
        question = self.question
        if question and question.name != self.mapped and (future := self.shared.maps.get(question.name)):
            await asyncio.wait([asyncio.wrap_future(future)])
            if self.question == question and self.mapped != question.name and not future.cancelled():
                self.mapped, self.map.visible = question.name, not future.exception()
                self.about_map.text = (
                    f"No map: {future.exception()}"
                    if future.exception()
                    else "Yellow: where the model found its evidence"
                )
                self.map.props["src"] = "" if future.exception() else address_of(future.result(), SIDE)


def _has_map(question: Question) -> bool:
    return bool(question.guess or question.before)


def _heading(question: Question | None) -> str:
    if not question:
        return "Nothing is left to ask"
    if question.guess:
        return f"Guess: {question.guess}, {question.confidence:.0%}"
    return f"Labelled {question.before}?" if question.before else "Which class is it?"


def _curve(scores: list[Score]) -> str:
    """Accuracy against the number of labels, with each 95% interval, as SVG."""
    if not scores:
        return ""
    xs = [40 + 230 * score.labels / scores[-1].labels for score in scores]

    def level(share: float) -> float:
        return 130 - 120 * share

    points = [(x, level(score.right / score.total)) for x, score in zip(xs, scores, strict=True)]
    bars = path_of([(x, level(end)) for end in score.interval] for x, score in zip(xs, scores, strict=True))
    parts = [
        f'<path d="M40 {level(at)}H275" stroke="#d9dfe5"/>'
        f'<text x="35" y="{level(at) + 4}" text-anchor="end">{at:.0%}</text>'
        for at in (0, 0.5, 1)
    ]
    parts += [
        f'<path d="{bars}" stroke="#a9c5df" stroke-width="5"/>',
        f'<path d="{path_of([points])}" stroke="#2a6fb0" fill="none"/>',
    ]
    parts += [f'<circle cx="{x}" cy="{y}" r="3" fill="#2a6fb0"/>' for x, y in points]
    parts += [
        f'<text x="{x}" y="145" text-anchor="middle">{text}</text>'
        for x, text in ((40, 0), (155, "labels"), (270, scores[-1].labels))
    ]
    return f'<svg viewBox="0 0 286 150" font-size="11" fill="#58636f" aria-label="Accuracy">{"".join(parts)}</svg>'
