import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning import Callback

from muntin.files.checkpoints import read_checkpoint
from muntin.files.folders import holding
from muntin.networks import hardware
from muntin.training.lightning_cli import MuntinCLI


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def test_help_imports_nothing_heavy(checkout):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", checkout / "cli.py", "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0 and "predict" in result.stdout
    assert "torch" not in result.stderr and "pydantic" not in result.stderr


def test_an_overlay_keeps_the_recipes_settings(tmp_path, recwarn):
    data = MuntinCLI("fit", "", ["-c", "sgan_paper.yaml", "--config=cmp.yaml", "--data.root", "x"]).datamodule
    assert (data.source, data.items_a_step, data.settings.augment, data.root) == ("CMP", 100, False, tmp_path / "x")
    assert not [warning for warning in recwarn if "class_path" in str(warning.message)]


def test_options_beat_the_checkpoint(trained):
    cli = MuntinCLI("fit", "", ["--model.lr=0.5", "--ckpt_path", str(trained / "best.ckpt")])
    assert (cli.model.hparams.lr, cli.model.hparams.backbone, cli.datamodule.items_a_step) == (0.5, "resnet10t", 4)


def test_validate_repeats_the_runs_best_figures(muntin, trained):
    muntin("validate", "--ckpt_path", trained / "best.ckpt", "--trainer.accelerator=cpu", "--out", "v")
    best = json.loads((trained / "best.json").read_text())
    assert [metrics("v")[name] for name in ("loss", "mae")] == pytest.approx([best["loss"], best["mae"]])


def test_the_saved_config_starts_the_same_run_in_a_new_folder(muntin, trained):
    muntin("fit", "--config", trained / "config.yaml")
    (folder,) = Path("runs").iterdir()
    assert (folder / "metrics.csv").read_text() == (trained / "metrics.csv").read_text()


@pytest.mark.parametrize("option", ["max_steps=2", "limit_val_batches=0", "fast_dev_run=true", "precision=bf16-mixed"])
def test_any_run_leaves_a_best_checkpoint(muntin, tiny, option):
    muntin("fit", "-c", "sgan.yaml", *tiny, "--trainer.max_epochs=1", f"--trainer.{option}", "--out", "run")
    assert read_checkpoint("run/best.ckpt")["global_step"] == {"max": 2, "fas": 1}.get(option[:3], 3)


@pytest.mark.parametrize("fast", [True, False])
def test_bf16_only_where_the_processor_has_it(monkeypatch, fast):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: fast)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    assert hardware.fast_precision("cpu") == ("bf16-mixed" if fast else "32-true")


def test_a_folder_belongs_to_one_config_and_one_process(muntin, refused, tiny, trained):
    fit, before = ["fit", "-c", "sgan.yaml", *tiny, "--out", trained], (trained / "last.ckpt").read_bytes()
    assert "model.init_args.lr was" in refused(*fit, "--model.lr=0.01")
    with holding(trained):
        assert "another run" in refused(*fit)
    muntin(*fit)
    assert (trained / "last.ckpt").read_bytes() == before


def test_a_finished_run_goes_on_in_a_new_folder(muntin, tiny, capsys):
    muntin("fit", "-c", "sgan.yaml", *tiny, "--trainer.max_steps=3", "--out", "short")
    longer = ["fit", "--ckpt_path", "short/last.ckpt", "--trainer.max_epochs=3", "--out", "longer"]
    muntin(*longer)
    assert read_checkpoint("longer/best.ckpt")["global_step"] == 9
    muntin(*longer)
    assert "longer/last.ckpt from step 9" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("option", "cause"),
    [("gradient_clip_val=1", "clipping"), ("max_epochs=-1", "needs an end"), ("precision=64", "bf16-mixed")],
)
def test_a_trainer_option_that_cannot_work_is_refused(refused, tiny, option, cause):
    assert cause in refused("fit", "-c", "sgan.yaml", *tiny, f"--trainer.{option}")


def test_a_diverged_run_stops_and_keeps_its_best(refused, tiny, monkeypatch):
    def spoil(self, trainer, task, batch, index):
        if trainer.global_step == 4:
            batch["image"][0] = torch.nan

    monkeypatch.setattr(Callback, "on_train_batch_start", spoil)
    assert "diverged" in refused("fit", "-c", "sgan.yaml", *tiny, "--out", "run")
    for name in ("best", "last"):
        checkpoint = read_checkpoint(f"run/{name}.ckpt")
        assert checkpoint["global_step"] == 3 and all(w.isfinite().all() for w in checkpoint["state_dict"].values())


def test_test_leaves_out_what_the_checkpoint_has_seen(muntin, refused, tiny, samples, tmp_path, monkeypatch):
    samples.labelimg(tmp_path / "own", [f"p{i}" for i in range(7)])
    muntin("fit", "-c", "sgan.yaml", "-c", "labelimg.yaml", *tiny, "--data.root=own", "--out", "run")
    test = ["test", "--ckpt_path", tmp_path / "run/best.ckpt", "--out", tmp_path / "t"]
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path / "run")
        muntin(*test)
    assert (metrics("t")["count"], metrics("t")["left_out"]) == (1, 6)
    assert "5 labelled windows from 5 LabelImg photographs" in metrics("t")["trained_on"]

    samples.labelimg(tmp_path / "renamed", [f"<b>{i}" for i in range(9)])
    muntin(*test, "--data.root=renamed")
    assert (metrics("t")["count"], metrics("t")["left_out"]) == (3, 6)
    assert "&lt;b&gt;8" in Path("t/report.html").read_text() and "<b>8.png" not in Path("t/report.html").read_text()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("fit", "needs a recipe"),
        ("fit -c sgna.yaml", "sgna.yaml: no such config"),
        ("fit -c broken.yaml", "broken.yaml"),
        ("fit -c sgan.yaml --trainer.max_epoch5 3", "--trainer.max_epochs"),
        ("fit -c sgan.yaml --model.backbon resnet18", "no option --model.backbon. Did you mean --model.backbone?"),
        ("fit -c sgan.yaml --data.batchsize 4", "Did you mean --data.batch_size?"),
        (
            "fit -c sgan.yaml --data.rendered_share 60%",
            "error: --data.rendered_share: expected a number; got 60%",
        ),
        ("fit -c sgan.yaml -c typo.yaml", "typo.yaml: there is no option --model.backbon"),
        ("fit -c sgan.yaml --model.backbone resnet19", "no model named 'resnet19'"),
        ("fit -c sgan.yaml --data.rendered_count 21", "--model.pretrained false"),
        ("fit -c sgan.yaml --data.root empty", "add --config cmp.yaml"),
        ("fit -c sgan.yaml --data.unlabelled [flickr:x]", "flickr"),
        ("fit -c sgan.yaml -c cmp.yaml --data.root absent", "absent: no such folder"),
        ("fit -c sgan.yaml -c cmp.yaml --data.root empty", "empty: no CMP"),
        ("fit -c sgan.yaml -c lsaa.yaml --data.root empty", "empty: not LSAA"),
        ("fit -c sgan.yaml -c labelimg.yaml --data.root empty", "empty: no LabelImg"),
        ("fit -c sgan.yaml -c labelimg.yaml", "pass --data.root"),
        ("test", "needs --ckpt_path"),
        ("test --ckpt_path foreign.ckpt", "foreign.ckpt: not a Muntin checkpoint"),
        ("test --ckpt_path code.ckpt", "code.ckpt: not a Muntin checkpoint"),
        ("test --ckpt_path future.ckpt", "needs a newer Muntin"),
        ("test --ckpt_path BEST --model.stages 1", "do not fit"),
        ("export --ckpt_path broken.yaml", "broken.yaml: not a Muntin checkpoint"),
        ("predict --ckpt_path BEST --input empty", "empty: no pictures"),
        ("predict --ckpt_path BEST --input broken.yaml", "broken.yaml: not a picture"),
        ("predict --ckpt_path BEST --input empty --imput x", "--imput"),
        ("facade x --group maybe", "--group: expected true or false, or names; got maybe"),
        ("plan x --cube-size 1", "no option --cube-size. Did you mean --cube_size?"),
        ("sweep sgan.yaml", "a sweep file needs"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(refused, trained, args, cause):
    Path("empty").mkdir()
    Path("broken.yaml").write_text("model: [")
    Path("typo.yaml").write_text("model: {init_args: {backbon: resnet18}}")
    torch.save({"state_dict": {}}, "foreign.ckpt")
    torch.save({"muntin": os.getcwd}, "code.ckpt")
    torch.save({"muntin": {"format": 99}}, "future.ckpt")
    assert cause in refused(*args.replace("BEST", str(trained / "best.ckpt")).split())
    assert not Path("runs").exists()
