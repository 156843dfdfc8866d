"""Times the studio in headless Chromium, from an input event to the frame that shows its result.

    python benchmarks/studio_speed.py [facade] [label] [--pictures 25000] [--keep DIR]

It makes up a wall of 200 windows and a folder of pictures. The labelling page never reads features, so the first round
uses a small network with random weights. It needs `chromium` on the PATH.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
from measure import CLI
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from muntin.files.voc import write_voc
from muntin.grammar.render_facade import render_facade
from muntin.grammar.structure import Structure
from muntin.grammar.window import Window

WATCH = """changed => {
  const look = eval(changed), before = look();
  let start;
  for (const kind of ["keydown", "pointerup"]) addEventListener(kind, event => start = event.timeStamp, true);
  window.took = new Promise((done, fail) => {
    setTimeout(() => fail(new Error("nothing changed")), 5000);
    const shown = () => requestAnimationFrame(() => done(performance.now() - start));
    const check = () => look() && look() != before ? shown() : setTimeout(check, 1);
    check();
  });
}"""
DRAWN = """() => { const view = document.querySelector("[data-edits]"), gl = view.firstChild.getContext("webgl2");
  if (view.dataset.edits != window.read) gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
  return window.read = view.dataset.edits; }"""
LOADED = "() => { const picture = document.querySelector('.view img'); return picture.complete && picture.src; }"
TO_SCREEN = """([x, y]) => { const to = document.querySelector(".view svg").getScreenCTM();
  return [to.a * x + to.e, to.d * y + to.f]; }"""


@contextmanager
def opened(page: Page, *args: object) -> Iterator[None]:
    command = [*CLI, "studio", *map(str, args), "--port=0", "--browser=false"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        page.goto(next(filter(None, (re.search(r"http://\S+", line) for line in process.stdout)))[0])
        try:
            yield
        finally:
            process.terminate()


def timed(page: Page, changed: str, action: Callable[[], object], pause: float = 0.4) -> float:
    time.sleep(pause)
    page.evaluate(WATCH, changed)
    action()
    return float(page.evaluate("window.took"))


def report(name: str, times: list[float]) -> None:
    print(f"{name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms, of {len(times)}")


def facade(page: Page, folder: Path) -> None:
    kinds = [
        Structure(2, 2, 0.3, 1, False),
        Structure(3, 2, None, 2, False),
        Structure(2, 3, 0.3, 3, True),
        Structure(1, 2),
    ]
    pixels, boxes = render_facade(
        Random(0), [[Window.from_structure(kinds[row % 4], 1.2, 1.9)] * 20 for row in range(10)], 40
    )
    Image.fromarray(pixels).save(folder / "wall.jpg", quality=95)
    write_voc(folder / "wall.xml", "wall.jpg", pixels.shape[1::-1], boxes.tolist())
    shutil.rmtree(folder / "wall", ignore_errors=True)
    subprocess.run(
        [*CLI, "facade", folder / "wall.jpg", f"--boxes={folder / 'wall.xml'}", f"--out={folder / 'wall'}"], check=True
    )

    def draw(box: np.ndarray) -> None:
        page.mouse.move(*page.evaluate(TO_SCREEN, box[:2].tolist()))
        page.mouse.down()
        page.mouse.move(*page.evaluate(TO_SCREEN, box[2:].tolist()))
        time.sleep(0.1)
        page.mouse.up()

    with opened(page, folder / "wall"):
        page.wait_for_selector("[data-edits]")
        times: dict[str, list[float]] = {}
        for box in boxes[25:175:31].astype(float):
            page.mouse.click(*page.evaluate(TO_SCREEN, ((box[:2] + box[2:]) / 2).tolist()))
            keys = {"suggestion": "2", "arch": "a", "move": "Shift+ArrowRight", "undo": "Control+z", "delete": "Delete"}
            for name, key in keys.items():
                times.setdefault(name, []).append(timed(page, DRAWN, partial(page.keyboard.press, key)))
            times.setdefault("add", []).append(timed(page, DRAWN, partial(draw, box)))
            for _ in range(4):
                timed(page, DRAWN, partial(page.keyboard.press, "Control+z"), 0)
        for name, some in times.items():
            report(name, some)


def label(page: Page, folder: Path, count: int) -> None:
    root, out, rng = folder / "pictures", folder / "labels", np.random.default_rng(0)
    if not out.exists():
        for number in range(count):
            path = root / (("a", "b")[number % 2] if number < 10 else "") / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(0, 255, (10, 10, 3), np.uint8)).resize(
                (640, 640), Image.Resampling.NEAREST
            ).save(path)
        subprocess.run(
            [*CLI, "label", root, f"--out={out}", "--backbone=test_vit", "--side=32", "--pretrained=false"], check=True
        )
    for _ in range(3):
        time.sleep(2)
        start = time.perf_counter()
        with opened(page, root, f"--out={out}"):
            page.wait_for_function(f"() => document.querySelector('.view img') && ({LOADED})()")
            print(f"{count:,} pictures, from the command to the first: {time.perf_counter() - start:.2f} s")
            page.wait_for_function("window.did_handshake")
            report("next picture", [timed(page, LOADED, partial(page.keyboard.press, "1"), 0.3) for _ in range(25)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["facade", "label"])
    parser.add_argument("--pictures", type=int, default=25_000)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(viewport={"width": 1400, "height": 850})
        if "facade" in options.jobs:
            facade(page, folder)
        if "label" in options.jobs:
            label(page, folder, options.pictures)


if __name__ == "__main__":
    main()
