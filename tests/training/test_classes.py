"""The commands on a classifier."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from muntin.files.checkpoints import read_checkpoint
from muntin.training import commands


def test_predict_answers_each_file_once_and_never_clears_an_unusable_one(muntin, classifier, samples, rows, tmp_path):
    root = samples.streets(tmp_path / "new", (3, 3), seed=1)
    (root / "odd").mkdir()
    Image.new("RGB", (96, 96), "green").save(root / "odd/tree.png")
    samples.placeholder().save(root / "odd/grey.jpg")
    (root / "odd/empty.jpg").touch()
    (root / "soft_story/cut.png").write_bytes((root / "soft_story/0.png").read_bytes()[:300])
    samples.street(5, 1).save(root / "=1+1.png")
    predict = ["predict", "--ckpt_path", classifier / "best.ckpt", "--input", root, "--out", root / "read"]
    for devices in ("cpu", "cpu,cpu,cpu"):
        muntin(*predict, "--maps=true", "--buildings=folders", "--device", devices)
        found = rows(root / "read/predictions.csv")
        by_name = {row["file"]: row for row in found}
        assert len(found) == len(by_name) == 11 and len(list((root / "read/maps").rglob("*.jpg"))) == 8
    assert all(
        by_name[f"{name}/{i}.png"]["label"] == name for name in ("soft_story", "non_soft_story") for i in range(3)
    )
    assert by_name["./=1+1.png"]["label"] == "soft_story"
    causes = {
        "odd/tree.png": "unlike",
        "odd/grey.jpg": "placeholder",
        "odd/empty.jpg": "unreadable",
        "soft_story/cut.png": "unreadable",
    }
    for name, cause in causes.items():
        row = by_name[name]
        assert (row["usable"], row["screening"]) == ("false", "not_assessed") and row["reason"].startswith(cause)
        assert bool(row["label"]) == (cause == "unlike")
    buildings = {row["building"]: (row["pictures"], row["screening"]) for row in rows(root / "read/buildings.csv")}
    assert buildings["odd"] == ("3", "not_assessed") and buildings["soft_story"] == ("4", "inspect")
    assert buildings["non_soft_story"] == ("3", "not_flagged")
    Path("sites.csv").write_text("file;address\nsoft_story/1.png;1 Elm St\nodd/tree.png;1 elm st\nlost.jpg;3 Elm St\n")
    muntin(*predict, "--buildings=sites.csv")
    buildings = {row["building"]: (row["pictures"], row["screening"]) for row in rows(root / "read/buildings.csv")}
    assert buildings["1 Elm St"] == ("2", "inspect") and buildings["3 Elm St"][1] == "not_assessed"


def test_eight_bits_are_used_only_where_they_agree(muntin, classifier, samples, rows, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("muntin.training.class_predictions.MANY", 16)
    root, found = samples.streets(tmp_path / "new", (10, 10), seed=1), {}
    for name, exact, gap in (("exact", True, 1), ("quick", False, 1), ("refused", False, -1)):
        monkeypatch.setattr("muntin.training.class_predictions.LARGEST_GAP", gap)
        muntin("predict", "--ckpt_path", classifier / "best.ckpt", "--input", root, "--exact", exact, "--out", name)
        found[name] = [float(row["p_soft_story"]) for row in rows(f"{name}/predictions.csv")]
        assert "8 bits" not in capsys.readouterr().out or name == "quick"
    assert found["refused"] == found["exact"] == pytest.approx(found["quick"], abs=0.03)


def test_eight_bits_mark_no_more_pictures_unusable(muntin, classifier, samples, rows, tmp_path, monkeypatch):
    def stranger(backbone, pictures):
        subject = backbone.columns[backbone.last, "subject"]
        noise = torch.zeros(backbone.width)
        noise[subject] = torch.randn(subject.stop - subject.start, generator=torch.Generator().manual_seed(0))
        backbone.register_forward_hook(lambda *passed: passed[2] + noise * 0.3)

    monkeypatch.setattr("muntin.training.class_predictions.MANY", 16)
    monkeypatch.setattr("muntin.training.class_predictions.LARGEST_GAP", 1)
    monkeypatch.setattr("muntin.training.class_predictions.has_eight_bits", bool)
    monkeypatch.setattr("muntin.training.class_predictions.use_eight_bits", stranger)
    muntin(
        "predict",
        "--ckpt_path",
        classifier / "best.ckpt",
        "--input",
        samples.streets(tmp_path / "new", seed=1),
        "--out=p",
    )
    assert np.mean([row["usable"] == "true" for row in rows("p/predictions.csv")]) > 0.5


def test_the_threshold_comes_from_validation_and_a_test_never_moves_it(classifier, samples, tmp_path):
    best, path = json.loads((classifier / "best.json").read_text()), f"--ckpt_path={classifier / 'best.ckpt'}"
    validated = commands.validate(path)
    tested = commands.test(path, f"--data.root={samples.streets(tmp_path / 'new', (20, 20), seed=1)}", "--out=t")
    assert best["threshold"] == validated["threshold"] == tested["threshold"] and validated["screening_recall"] >= 0.95
    assert best["screening_recall_low"] < 0.95 <= best["screening_recall"] <= best["screening_recall_high"]
    assert tested["count"] == 40 and tested["accuracy"] >= 0.95 and "95% interval" in Path("t/report.html").read_text()


def test_validation_scores_the_head_that_has_not_seen_it(muntin, tiny_classifier, classifier):
    options = ["--model.backbone=test_vit", "--trainer.max_epochs=1", "--model.refit=false"]
    muntin("fit", "-c", "soft_story.yaml", *tiny_classifier, *options, "--out=plain")
    refit, plain = (f"--ckpt_path={folder}/best.ckpt" for folder in (classifier, "plain"))
    assert commands.validate(refit)["loss"] == commands.validate(plain)["loss"]
    refit, plain = commands.test(refit), commands.test(plain)
    assert refit["loss"] != plain["loss"] and refit["trained_on"].startswith(plain["trained_on"] + "; once validated")


def test_test_scores_buildings_and_leaves_out_those_seen_even_if_saved_again(
    classifier, tiny_classifier, refused, samples, tmp_path
):
    own, path = Path(tiny_classifier[0].partition("=")[2]), f"--ckpt_path={classifier / 'best.ckpt'}"
    for picture in own.glob("*/*.png"):
        folder = tmp_path / "again" / picture.parent.name / f"<b>{picture.stem}"
        folder.mkdir(parents=True)
        Image.open(picture).resize((120, 120)).save(folder / "front.jpg", quality=90)
        samples.street([7, len(picture.parent.name), int(picture.stem)], "non" not in picture.parent.name).save(
            folder / "side.png"
        )
    samples.placeholder().save("again/soft_story/grey.jpg")
    metrics = commands.test(path, "--data.root=again", "--out=t")
    assert (metrics["count"], metrics["left_out"]) == (8, 104) and metrics["scored_on"].startswith("16 pictures")
    assert "&lt;b&gt;" in Path("t/report.html").read_text()
    shutil.move("again/soft_story", "again/brick")
    assert "not brick" in refused("test", path, "--data.root=again")


def test_wrong_labels_are_listed_first_and_do_not_spoil_the_head(muntin, tiny_classifier, samples, rows, tmp_path):
    root = samples.streets(tmp_path / "noisy", (40, 40))
    for i in range(8):
        (root / f"soft_story/{i}.png").rename(root / f"non_soft_story/wrong{i}.png")
        (root / f"non_soft_story/{i}.png").rename(root / f"soft_story/wrong{i}.png")
    options = ["--model.backbone=test_vit", "--trainer.max_epochs=1", "--data.root=noisy"]
    muntin("fit", "-c", "soft_story.yaml", *tiny_classifier, *options, "--out=run")
    listed = rows("run/doubtful_labels.csv")
    assert all("wrong" in row["file"] and row["guess"] != row["label"] for row in listed[:16]) and len(listed) >= 16
    clean = samples.streets(tmp_path / "clean", (10, 10), seed=1)
    assert commands.test("--ckpt_path=run/best.ckpt", f"--data.root={clean}")["accuracy"] == 1


def test_three_classes_and_pictures_labelled_unusable(muntin, tiny_classifier, samples, rows, tmp_path):
    root = samples.streets(tmp_path / "three", (12, 12))
    for name, mode in (("10", "L"), ("bad", "RGB")):
        (root / name).mkdir()
        for i in range(12):
            picture = samples.street([9, len(name), i], 1).convert(mode)
            (Image.fromarray(np.asarray(picture)[..., [1, 0, 2]]) if name == "bad" else picture).save(
                root / name / f"{i}.png"
            )
    options = ["--trainer.max_epochs=1", "--data.root=three", "--data.unusable=[bad]"]
    muntin("fit", "-c", "soft_story.yaml", *tiny_classifier, *options, "--out=run")
    muntin("predict", "--ckpt_path=run/best.ckpt", "--input=three", "--out=p")
    found = rows("p/predictions.csv")
    bad, good = ([row for row in found if row["file"].startswith("bad/") == wanted] for wanted in (True, False))
    assert {row["usable"] for row in bad} == {"false"} and sum(row["usable"] == "false" for row in good) <= 3
    assert all(row["file"].startswith(row["label"] + "/") for row in good)
    assert "screening" not in good[0] and read_checkpoint("run/best.ckpt")["muntin"]["network"]["classes"][0] == "10"


def test_the_papers_head_trains_alone_and_balance_keeps_the_rare_class_rare(muntin, tiny_classifier, samples, tmp_path):
    samples.streets(tmp_path / "rare", (60, 6))
    options = ["--data.root=rare", "--model.head_epochs=3", "--trainer.max_epochs=3", "--model.balance=true"]
    muntin("fit", "-c", "soft_story_paper.yaml", *tiny_classifier, *options, "--out=run")
    muntin("fit", "-c", "soft_story_paper.yaml", *tiny_classifier, *options, "--trainer.max_steps=1", "--out=start")
    last, first = (read_checkpoint(f"{name}/last.ckpt")["state_dict"] for name in ("run", "start"))
    assert all(torch.equal(last[name], first[name]) for name in last if ".features." in name)
    assert not torch.equal(last["network.head.weight"], first["network.head.weight"])
    assert last["network.head.bias"][0] > last["network.head.bias"][1]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("fit -c soft_story.yaml --model.backbone test_vit", "pass --data.root"),
        ("fit -c soft_story.yaml --model.backbone resnet5", "no model named 'resnet5'"),
        ("fit -c soft_story.yaml --model.recall 95", "--model.recall"),
        ("fit -c sgan.yaml --ckpt_path BEST --model.backbone resnet10t", "a checkpoint for classes"),
        ("predict --ckpt_path BEST --input BEST --device cuda:9", "--device cuda:9"),
        ("predict --ckpt_path BEST --input BEST --buildings none.csv", "none.csv: no such table"),
        ("predict --ckpt_path BEST --input BEST --regressor_path BEST", "for window models"),
        ("predict --ckpt_path BEST --input BEST", "best.ckpt: not a picture"),
    ],
)
def test_bad_options_get_one_message_and_write_nothing(refused, classifier, args, cause):
    assert cause in refused(*args.replace("BEST", str(classifier / "best.ckpt")).split(), "--out", "out")
    assert not Path("out").exists()
