import copy

import numpy as np
import pytest
import torch

from muntin.files.pictures import whole
from muntin.networks.classifier import Classifier
from muntin.networks.eight_bit import has_eight_bits, use_eight_bits
from muntin.networks.frozen_features import FrozenFeatures
from muntin.networks.inference import as_pictures, run_batches


def built(backbone, side=64, depths=4, pooling="all"):
    torch.manual_seed(0)
    return Classifier(backbone, side, depths, pooling, ["no", "yes"]).eval()


@pytest.mark.parametrize(
    ("backbone", "side", "width"),
    [
        ("resnet50.tv_in1k", 224, 2048),
        ("resnet152.tv_in1k", 224, 2048),
        ("inception_v3.tv_in1k", 299, 2048),
        ("inception_v4.tf_in1k", 299, 1536),
    ],
)
def test_the_papers_backbones_take_a_step_at_their_own_size(backbone, side, width):
    network = built(backbone, None, 1, "mean").train()
    assert network.side == side and network.head.weight.shape == (2, width)
    network.features(torch.rand(2, 3, 96, 96)).square().mean().backward()
    assert all(weight.grad is not None for weight in network.features.parameters())


@pytest.mark.parametrize(
    "backbone",
    [
        "test_convnext",
        "test_efficientnet",
        "test_vit3",
        "test_mambaout",
        "swin_tiny_patch4_window7_224",
        "vit_small_patch14_reg4_dinov2",
        "deit_tiny_distilled_patch16_224",
    ],
)
@pytest.mark.parametrize("depths", [1, 4])
def test_other_families_give_answers_and_maps(backbone, depths):
    network = built(backbone, 112, depths)
    torch.nn.init.normal_(network.head.weight, std=0.01)
    with torch.no_grad():
        read, heat = network.explain(torch.rand(2, 3, 112, 112))
    assert read["probabilities"].shape == (2, 2) and heat.shape[1] == heat.shape[2] > 1 and heat.isfinite().all()
    assert (len(network.features.taps) > 1) == (depths > 1)


@pytest.mark.parametrize(
    ("backbone", "depths", "pooling"), [("test_vit", 4, "all"), ("resnet10t", 4, "all"), ("resnet10t", 1, "mean")]
)
def test_the_map_lights_up_on_what_decides(backbone, depths, pooling, samples):
    network, labels = built(backbone, 192, depths, pooling), np.arange(30) % 2
    corners = [(6, 6), (6, 54), (54, 6), (54, 54)]
    streets = [samples.street(i, soft) for i, soft in enumerate(labels)] + [samples.street(99, 1, at) for at in corners]
    pictures = as_pictures(np.stack([whole(street, 192) for street in streets]), network)
    with torch.no_grad():
        network.head.take(network.head.solve(network.features(pictures[:30]).numpy(), labels, np.arange(30)))
        read, heat = network.explain(pictures[30:])
    assert read["probabilities"].argmax(1).tolist() == [1] * 4
    assert torch.nn.functional.adaptive_avg_pool2d(heat, 2).flatten(1).argmax(1).tolist() == [0, 1, 2, 3]


def test_eight_bits_give_nearly_the_same_features(samples):
    network = built("test_vit")
    if not has_eight_bits(network.features):
        pytest.skip("not an x86 processor")
    assert not has_eight_bits(built("resnet10t").features)
    pictures = as_pictures(np.stack([whole(samples.street(i, i % 2), 64) for i in range(16)]), network)
    quick = copy.deepcopy(network.features)
    use_eight_bits(quick, pictures[:8])
    with torch.no_grad():
        exact, near = network.features(pictures[8:]), quick(pictures[8:])
    assert 0 < (exact - near).square().mean().sqrt() < 0.1 * exact.var(0).mean().sqrt()


def test_a_frozen_backbone_sees_each_picture_once(samples):
    network, read = built("test_vit"), []

    def pixels(place):
        read.append(place)
        return whole(samples.street(place, 1), 64)

    digests, first = np.array([11, 12, 13]), FrozenFeatures(network.features)
    plain, mirrored = first.get(digests, pixels), first.get(digests, pixels, np.array([False, True, False]))
    first.memo.save()
    assert sorted(read) == [0, 1, 1, 2] and (plain != mirrored).any(1).tolist() == [False, True, False]
    assert (FrozenFeatures(network.features).get(digests[::-1], pixels) == plain[::-1]).all() and len(read) == 4
    network.features.backbone.model.cls_token.data += 1
    FrozenFeatures(network.features).get(digests, pixels)
    assert len(read) == 7


def test_several_devices_share_the_work_in_order_and_never_run_far_ahead():
    networks, loaded = [torch.nn.BatchNorm1d(1) for _ in range(3)], []
    answers = run_batches(
        networks,
        range(2000),
        lambda batch: loaded.extend(batch) or batch,
        lambda net, batch: [(item, net) for item in batch],
        None,
    )
    threads, first = torch.get_num_threads(), next(answers)
    assert len(loaded) < 500
    items, used = zip(first, *answers, strict=True)
    assert list(items) == sorted(loaded) == list(range(2000)) and set(used) == set(networks)
    assert torch.get_num_threads() == threads


def test_a_backbone_that_cannot_take_the_side_gets_its_own():
    assert built("test_vit", 168).settings["side"] == 160
