import csv
import shutil
from pathlib import Path

import pytest

from muntin.labelling import rounds
from muntin.training import commands

LABEL = ["label", "city", "--backbone=test_vit", "--side=64", "--pretrained=false", "--count=10", "--out=out"]
CLASSES = ("non_soft_story", "soft_story")


@pytest.fixture
def city(samples, tmp_path):
    """Three labelled pictures of each class, and 80 loose ones, of which the odd are soft."""
    root = samples.streets(tmp_path / "city", (3, 3))
    for i in range(80):
        samples.street([5, i], i % 2).save(root / f"{i}.png")
    return root


def truth(name):
    return name.partition("/")[0] if "/" in name else CLASSES[int(name[:-4]) % 2]


@pytest.fixture
def edit(rows):
    """Changes a table's cells, and saves it as a German spreadsheet would."""

    def change(path, cells):
        lines = [row | (cells(row) or {}) for row in rows(path)]
        with Path(path).open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for line in lines for key in line)), delimiter=";")
            writer.writeheader()
            writer.writerows(lines)

    return change


@pytest.fixture
def table(rows):
    return lambda: {row["file"]: row for row in rows("out/labels.csv")}


def test_rounds_label_the_rest_and_only_the_random_sample_validates(
    muntin, city, samples, rows, edit, table, tiny_classifier, capsys
):
    samples.placeholder().save(city / "grey.jpg")
    (city / "broken.jpg").touch()
    asked = {}
    for _ in range(3):
        muntin(*LABEL)
        review = rows("out/review.csv")
        assert len(review) == 10 and not {row["file"] for row in review} & {*asked, "grey.jpg", "broken.jpg"}
        assert all(bool(row["guess"]) == (row["reason"] == "uncertain") and not row["label"] for row in review)
        asked |= {row["file"]: row["reason"] for row in review}
        edit("out/review.csv", lambda row: {"label": truth(row["file"]).replace("_", " ").title()})
    muntin(*LABEL)
    found = table()
    assert [found.pop(name)["reason"] for name in ("grey.jpg", "broken.jpg")] == ["placeholder", "unreadable"]
    assert all(row["label"] == truth(name) for name, row in found.items()) and len(found) == 86
    assert all((row["source"] == "person") == (name in asked or "/" in name) for name, row in found.items())
    held = {name for name, row in found.items() if row["split"] in ("val", "test")}
    assert held >= {name for name in asked if asked[name] == "random"} and 7 <= len(held) <= 10
    assert f"{len(held)} of {len(held)} right" in capsys.readouterr().out
    assert Path("out/review.html").read_text().count("data:image/jpeg") == 10

    data = ["--data.root=city", "--data.labels=out/labels.csv", "--data.model_labels=true", "--trainer.max_epochs=1"]
    muntin("fit", "-c", "soft_story.yaml", *tiny_classifier, *data, "--out=run")
    scored = [command("--ckpt_path=run/best.ckpt") for command in (commands.validate, commands.test)]
    other = commands.test(
        "--ckpt_path=run/best.ckpt", f"--data.root={samples.streets(city.parent / 'other', (5, 5), 1)}"
    )
    assert other["count"] == 10
    assert sum(metrics["count"] for metrics in scored) == len(held) and "model-labelled" in scored[0]["trained_on"]


def test_the_sample_scores_a_model_that_never_saw_it_and_stops_at_a_skipped_picture(
    muntin, city, rows, edit, table, monkeypatch
):
    learn, learnt = rounds.Rounds._learn, []

    def spy(self, some, *rest):
        learnt.append({self.album.entries[row].name for row in some})
        return learn(self, some, *rest)

    monkeypatch.setattr(rounds.Rounds, "_learn", spy)
    muntin(*LABEL, "--count=30")
    first, second, *later = (row["file"] for row in rows("out/review.csv") if row["reason"] == "random")
    edit("out/review.csv", lambda row: row["file"] != second and {"label": truth(row["file"])})
    muntin(*LABEL)
    assert table()[first]["split"] != "train" and first not in learnt[-2] and set(later) <= learnt[-2]
    assert rows("out/review.csv")[0]["file"] == second


def test_a_persons_label_outlives_the_model_a_move_and_the_pictures_absence(muntin, city, rows, edit, table):
    muntin(*LABEL)
    changes = {
        "1.png": {"label": "non_soft_story", "note": "=retrofitted"},
        "2.png": {"source": "Person", "city": "Ely"},
    }
    changes |= {"3.png": {"usable": "FALSE", "reason": ""}, "soft_story/0.png": {"label": "non_soft_story"}}
    edit("out/labels.csv", lambda row: changes.get(row["file"]))
    for step in range(4):
        muntin(*LABEL)
        found, moved = table(), "unlabelled/x.png" if step >= 2 else "1.png"
        names = (moved, "2.png", "3.png", "soft_story/0.png")
        assert [found[name]["label"] for name in names] == ["non_soft_story"] * 2 + ["unusable", "non_soft_story"]
        assert {found[name]["source"] for name in names} == {"person"} and found[moved]["note"] == "'=retrofitted"
        if step == 0:
            shutil.move(city / "1.png", "x.png")
        elif step == 1:
            (city / "unlabelled").mkdir()
            shutil.move("x.png", city / "unlabelled")
    shutil.move(city / "2.png", city / "soft_story/two.png")
    muntin(*LABEL)
    assert table()["soft_story/two.png"]["label"] == "soft_story" and "2.png" not in table()
    assert table()["soft_story/two.png"]["city"] == "Ely"


def test_answers_follow_pictures_into_a_district_folder(muntin, city, rows, edit, table):
    muntin(*LABEL)
    asked = [row["file"] for row in rows("out/review.csv")]
    edit("out/review.csv", lambda row: {"label": truth(row["file"])})
    (city / "unlabelled/north").mkdir(parents=True)
    for picture in city.glob("*.png"):
        picture.rename(city / "unlabelled/north" / f"n{picture.name}")
    muntin(*LABEL)
    found = table()
    assert all(found[f"unlabelled/north/n{name}"]["source"] == "person" for name in asked)
    assert len(found) == 86 and all(row["label"] and not row["building"] for row in found.values())


def test_a_doubted_label_is_asked_about_until_it_is_confirmed(muntin, samples, tmp_path, rows, edit, table):
    root = samples.streets(tmp_path / "city")
    (root / "soft_story/1.png").rename(root / "non_soft_story/odd.png")
    muntin(*LABEL)
    assert [(row["file"], row["reason"]) for row in rows("out/review.csv")] == [("non_soft_story/odd.png", "doubtful")]
    edit("out/review.csv", lambda row: {"label": row["labelled_before"]})
    muntin(*LABEL)
    assert rows("out/review.csv") == [] and table()["non_soft_story/odd.png"]["label"] == "non_soft_story"


def test_it_starts_from_no_labels_and_can_write_beside_the_pictures(muntin, refused, city, rows, edit):
    for name in CLASSES:
        shutil.rmtree(city / name)
    assert "--classes" in refused(*LABEL)
    muntin(*LABEL, "--out=city", "--classes=[soft_story,non_soft_story]")
    assert {row["reason"] for row in rows("city/review.csv")} == {"random", "varied"}
    edit("city/review.csv", lambda row: {"label": truth(row["file"])})
    muntin(*LABEL, "--out=city")
    assert sum(row["source"] == "model" for row in rows("city/labels.csv")) == 70


def test_a_slip_a_save_meanwhile_or_anothers_table_loses_nothing(muntin, refused, city, edit, monkeypatch):
    muntin(*LABEL)
    kept = Path("out/labels.csv").read_bytes()
    edit("out/review.csv", lambda row: {"label": "soft_stroy"})
    assert "review.csv" in (message := refused(*LABEL)) and "'soft_stroy'" in message
    Path("out/review.csv").write_text("file,label\n1.png,soft_story\n")
    with monkeypatch.context() as patch:
        patch.setattr(
            rounds, "_varied", lambda *_: Path("out/review.csv").write_text("file,label\n3.png,unusable\n") and []
        )
        assert "saved during this round" in refused(*LABEL)
    assert Path("out/labels.csv").read_bytes() == kept and "3.png" in Path("out/review.csv").read_text()
    Path("out/labels.csv").write_text("file,label\n1.png,soft_story\n")
    assert "not written by `label`" in refused(*LABEL)


def test_an_outdated_or_filtered_table_loses_nothing_and_changes_that_disagree_stop(
    muntin, refused, city, rows, edit, table
):
    muntin(*LABEL)
    old, asked = Path("out/labels.csv").read_text(), [row["file"] for row in rows("out/review.csv")]
    edit("out/review.csv", lambda row: {"label": truth(row["file"]), "remark": "seen"})
    muntin(*LABEL)
    other = next(name for name, row in table().items() if row["source"] == "model")
    Path("out/labels.csv").write_text("".join(line for line in old.splitlines(True) if "soft_story/" not in line))
    edit("out/labels.csv", lambda row: row["file"] == other and {"label": "unusable"})
    Path("out/review.csv").write_text(f"file,label\n{other},soft_story\n")
    assert "make them agree" in refused(*LABEL)
    Path("out/review.csv").unlink()
    muntin(*LABEL)
    found = table()
    assert sum(row["source"] == "person" for row in found.values()) == 17 and found[other]["label"] == "unusable"
    assert all(found[name]["remark"] == "seen" for name in asked)


def test_a_new_folder_is_no_class_unasked_and_a_renamed_one_keeps_its_labels(muntin, refused, city, edit, table):
    muntin(*LABEL)
    edit("out/review.csv", lambda row: {"label": truth(row["file"])})
    (city / "batch2").mkdir()
    (city / "soft_story/0.png").rename(city / "batch2/new.png")
    assert "'batch2'" in refused(*LABEL)
    (city / "batch2").rename(city / "unlabelled")
    (city / "non_soft_story").rename(city / "sound")
    for _ in range(2):
        muntin(*LABEL)
        found = table()
        assert (found["unlabelled/new.png"]["label"], found["unlabelled/new.png"]["source"]) == ("soft_story", "person")
        assert {row["label"] for row in found.values()} == {"sound", "soft_story"}
        assert sum(row["source"] == "person" for row in found.values()) == 16
