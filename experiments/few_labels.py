"""Windows from few labels: the paper's curve, the default recipe against the paper's, and what that recipe rests on."""

import json
from functools import partial

from muntin.datamodules.splits import TEST, VAL
from muntin.experiments.lab import Experiment, Figures, Lab, Row, Run
from muntin.experiments.readings import Readings
from muntin.experiments.windows import FIGURES, METHODS, on_cmp, paper_run

FEW = 10
COUNTS = (FEW, 50, 100, None)
"""Labels of each type. None stands for all that CMP has."""

EPOCHS, EPOCH_STEPS = 10, 250
"""The default recipe's length on CMP."""

TEACHER = "--model.backbone=resnet34.a1_in1k"

VARIANTS = {
    "default": ("the default", []),
    "no-renders": ("without rendered windows", ["--data.rendered_share=0"]),
    "no-agreement": ("FixMatch without agreement", ["--model.agreement=false"]),
    "no-consistency": ("without FixMatch or agreement", ["--model.consistency_weight=0"]),
    "no-gan": ("without the GAN", ["--model.adversarial_weight=0"]),
    "labels-only": ("with no unlabelled windows", ["--data.unlabelled_batch_size=0", "--model.adversarial_weight=0"]),
    "adam": ("with Adam in place of Muon", ["--model.optimizer=adam"]),
    "teacher": ("the teacher: ResNet-34", [TEACHER]),
}


def _labels(lab: Lab, count: int | None) -> list[str]:
    return [f"--data.labels_per_type={count}", f"--data.label_seed={lab.seed}"] if count else []


def default_run(lab: Lab, count: int | None, variant: str = "default", *options: str) -> Run:
    """`sgan.yaml`. In a shorter run the learning rate falls sooner, and a variant gets as many steps."""
    length = [f"--data.epoch_steps=[{EPOCH_STEPS},{EPOCH_STEPS}]", *lab.steps(EPOCHS * EPOCH_STEPS)]
    return lab.train(f"{variant}-{count or 'all'}", *on_cmp(lab, "sgan.yaml"), *_labels(lab, count), *length, *options)


def _with_labels(method: str, count: int | None, lab: Lab) -> Figures:
    if method == "default":
        return default_run(lab, count).test()
    return paper_run(lab, method, *_labels(lab, count), variant=str(count or "")).test()


def _in_the_same_time(method: str, lab: Lab) -> Figures:
    limit = {"trainer": {"max_time": {"seconds": round(default_run(lab, FEW).seconds) + 1}, "max_steps": -1}}
    return paper_run(lab, method, *_labels(lab, FEW), "--config", json.dumps(limit), variant=f"{FEW}-timed").test()


def _withheld(run: Run) -> Figures:
    """Scores on the labels that the run was not given. The test façades are never read."""
    readings = Readings(run)
    unseen = readings.score(~readings.given & (readings.sides == VAL))
    return readings.score(~readings.given & (readings.sides != TEST)) | {"validation_top1": unseen["top1"]}


def _variant(name: str, lab: Lab) -> Figures:
    return _withheld(default_run(lab, FEW, name, *VARIANTS[name][1]))


def _distilled(lab: Lab) -> Figures:
    teacher = default_run(lab, FEW, "teacher", TEACHER)
    student = default_run(lab, FEW, "distilled", f"--model.teacher={teacher.best}")
    return _withheld(student) | {key: teacher.cost[key] + student.cost[key] for key in student.cost}


def _curves(lab: Lab) -> list[Row]:
    methods = {method: f"ResNet-34, {how}" for method, how in METHODS.items()} | {"default": "the default recipe"}
    return [
        Row(f"{method}-{at}", f"{label}: {at}", partial(_with_labels, method, count), point=(label, at))
        for method, label in methods.items()
        for count in COUNTS
        for at in [str(count or "all")]
    ]


def _race(lab: Lab) -> list[Row]:
    papers = [Row(name, f"ResNet-34, {how}", partial(_in_the_same_time, name)) for name, how in METHODS.items()]
    return [Row("default", "the default recipe", partial(_with_labels, "default", FEW)), *papers]


def _recipe(lab: Lab) -> list[Row]:
    rows = [Row(name, label, partial(_variant, name)) for name, (label, _) in VARIANTS.items()]
    return [*rows, Row("distilled", "distilled from that teacher", _distilled)]


LABELS = Experiment("Accuracy by the number of labels, on CMP's test façades", FIGURES, _curves, "labels of each type")
FEW_LABELS = Experiment("Ten labels a type and equal time, on CMP's test façades", FIGURES, _race)
RECIPE = Experiment(
    "The default recipe with ten labels a type, on the withheld training and validation labels",
    {"top1": "top-1", "validation_top1": "top-1, validation façades", "mae": "MAE", "minutes": "minutes"},
    _recipe,
)
