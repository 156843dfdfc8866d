"""The window paper's two tables, on CMP."""

from functools import partial

from muntin.experiments.lab import Experiment, Figures, Lab, Row, Run

PAPER_STEPS = 2700
FIGURES = {"top1": "top-1", "common_accuracy": "mean over the common types", "mae": "MAE"}
METHODS = {"gan": "with the GAN", "supervised": "labels only"}

NETWORKS = {
    "vgg19": ("VGG-19-BN", "vgg19_bn.tv_in1k"),
    "resnet34": ("ResNet-34", "resnet34.a1_in1k"),
    "efficientnet": ("EfficientNet-B0", "efficientnet_b0.ra_in1k"),
}
REPORTED = {
    "vgg19-gan": (0.7925, 0.9011, 0.9391, 21.04),
    "vgg19-supervised": (0.7223, 0.8680, 0.9209, 37.26),
    "resnet34-gan": (0.7554, 0.8872, 0.9331, 24.90),
    "resnet34-supervised": (0.6774, 0.8263, 0.8948, 36.62),
    "efficientnet-gan": (0.7457, 0.8759, 0.9304, 22.66),
    "efficientnet-supervised": (0.7135, 0.8689, 0.9258, 29.11),
}
"""The paper's top-1, top-2, top-3 and MAE."""


def on_cmp(lab: Lab, recipe: str) -> list[str]:
    """The options that train a recipe on CMP."""
    return ["--config", recipe, "--config", "cmp.yaml", *([f"--data.root={lab.data}"] if lab.data else [])]


def paper_run(lab: Lab, method: str, *options: str, network: str = "resnet34", variant: str = "") -> Run:
    """The paper's stage 1 or its baseline. Other `options` need a `variant` to name them."""
    recipe = on_cmp(lab, "sgan_paper.yaml" if method == "gan" else "supervised_paper.yaml")
    name = "-".join(filter(None, (network, method, variant)))
    return lab.train(name, *recipe, f"--model.backbone={NETWORKS[network][1]}", *lab.steps(PAPER_STEPS), *options)


def _stage_1(method: str, lab: Lab, network: str = "resnet34") -> Figures:
    return paper_run(lab, method, network=network).test()


def _from_scratch(method: str, lab: Lab) -> Figures:
    return paper_run(lab, method, "--model.pretrained=false", variant="random").test()


def _stage_2(method: str, lab: Lab) -> Figures:
    first = paper_run(lab, "gan")
    classifier, regressor = (
        paper_run(lab, method, f"--model.init_from={first.best}", f"--model.learns={part}", variant=part)
        for part in ("classifier", "regressor")
    )
    cost = {key: sum(run.cost[key] for run in (first, classifier, regressor)) for key in first.cost}
    return classifier.test(f"--regressor_path={regressor.best}") | cost


def _backbones(lab: Lab) -> list[Row]:
    return [
        Row(
            f"{network}-{method}",
            f"{title}, {how}",
            partial(_stage_1, method, network=network),
            dict(zip(("top1", "top2", "top3", "mae"), REPORTED[f"{network}-{method}"], strict=True)),
        )
        for network, (title, _) in NETWORKS.items()
        for method, how in METHODS.items()
    ]


def _ablations(lab: Lab) -> list[Row]:
    rows = (
        ("stage1", "stage 1 alone", _stage_1, "gan", 0.7554, 24.90),
        ("stage2-gan", "then adversarial stage 2", _stage_2, "gan", 0.7614, 19.91),
        ("stage2-supervised", "then supervised stage 2", _stage_2, "supervised", 0.7891, 17.88),
        ("supervised", "ImageNet weights, supervised", _stage_1, "supervised", 0.6774, 36.62),
        ("random-supervised", "random weights, supervised", _from_scratch, "supervised", 0.3875, 29.57),
        ("random-gan", "random weights, adversarial", _from_scratch, "gan", 0.6125, 20.09),
    )
    return [
        Row(name, label, partial(measure, method), {"top1": top1, "mae": mae})
        for name, label, measure, method, top1, mae in rows
    ]


BACKBONES = Experiment(
    "Window backbones, on CMP's test façades", {"top1": "top-1", "top2": "top-2", "top3": "top-3"} | FIGURES, _backbones
)
ABLATIONS = Experiment("Ablations of ResNet-34, on CMP's test façades", FIGURES, _ablations)
