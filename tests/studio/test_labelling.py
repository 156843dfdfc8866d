"""The labelling page in a browser."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

LABEL = ["label", "city", "--backbone=test_vit", "--side=64", "--pretrained=false", "--count=20", "--out=out"]
CLASSES = ("<b>other", "soft_story")


def test_labels_go_into_the_label_file(studio, tab, samples, muntin, rows, tmp_path):
    root = samples.streets(tmp_path / "city", (3, 3))
    (root / "non_soft_story").rename(root / CLASSES[0])
    for i in range(60):
        samples.street([5, i], i % 2).save(root / f"{i}.png")
    samples.street(99, 0).save("private.png")
    (root / "link.png").symlink_to(tmp_path / "private.png")
    muntin(*LABEL)
    process = studio("city", "--out=out")
    page, other = tab(process.url), tab(process.url)
    page.bring_to_front()
    name, given = page.locator(".bar .grow"), {}

    def people():
        return {
            row["file"]: row["label"]
            for row in rows("out/labels.csv")
            if row["source"] == "person" and "/" not in row["file"]
        }

    def press(key):
        shown = name.inner_text()
        page.keyboard.press(key)
        expect(name).not_to_have_text(shown)

    def answer(count):
        for _ in range(count):
            shown, is_random = name.inner_text(), page.get_by_text("guess is hidden").count()
            assert page.get_by_text("Guess:").count() != is_random and shown != "link.png"
            given[shown] = CLASSES[int(shown[:-4]) % 2]
            press(str(int(shown[:-4]) % 2 + 1))

    expect(page.get_by_role("button", name=CLASSES[0])).to_be_visible()
    expect(page.get_by_alt_text("Its activation map")).to_be_visible()
    first = name.inner_text()
    press("u")
    assert people() == {first: "unusable"}
    press("z")
    assert not people() and name.inner_text() == first
    answer(20)
    expect(other.locator(".bar .grow")).to_have_text(name.inner_text())
    page.keyboard.press("r")
    expect(page.get_by_text("With 26 labels")).to_be_visible()
    expect(page.locator("svg[aria-label=Accuracy] circle")).to_have_count(1)
    answer(3)

    Path("out/labels.csv").write_bytes(Path("out/labels.csv").read_bytes() + b"\r\n")
    page.keyboard.press("1")
    expect(page.get_by_text("changed by another program")).to_be_visible()
    process.kill()
    assert people() == given
    muntin(*LABEL)
    assert people() == given
