import copy

import pytest
import torch
from timm.models.resnet import BasicBlock
from torch import nn

from muntin.networks import winograd
from muntin.networks.backbone import Backbone
from muntin.networks.frozen import frozen


@pytest.mark.parametrize("side", winograd.SIDES)
@pytest.mark.parametrize("layer", [(nn.Conv2d, 3, 1), (nn.ConvTranspose2d, 4, 2)], ids=["conv", "transposed"])
def test_winograd_gives_the_same_values_and_gradients(layer, side):
    torch.manual_seed(0)
    plain = layer[0](64, 72, *layer[1:], 1)
    fast = copy.deepcopy(plain).to(memory_format=torch.channels_last)
    winograd.use_winograd(fast)
    x = torch.randn(25, 64, side, side, requires_grad=True)
    assert type(fast) is not type(plain) and winograd._gains(x)
    push = torch.randn_like(plain(x))
    results = [[y := m(x), *torch.autograd.grad(y, [x, *m.parameters()], push)] for m in (plain, fast)]
    for expected, found in zip(*results, strict=True):
        assert (found - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("shape", [(1, 67, 90), (2, 64, 64), (30, 32, 32)])
def test_a_frozen_network_gives_the_same_values(shape):
    torch.manual_seed(0)
    block = BasicBlock(96, 96)
    plain = nn.Sequential(nn.Conv2d(3, 96, 3, 4, 1), nn.BatchNorm2d(96), block, nn.BatchNorm2d(96))
    x = torch.randn(shape[0], 3, *shape[1:])
    for weight in plain.parameters():
        weight.data += torch.randn_like(weight) * 0.1
    plain(x)  # Moves the running statistics.
    quick = frozen(copy.deepcopy(plain))
    assert [type(layer) for layer in quick.modules()].count(nn.BatchNorm2d) == 1
    for _ in range(2):
        assert (quick(x) - plain.eval()(x)).norm() < 1e-5 * plain(x).norm()
    assert len(quick[2].conv1.filters) == 1


def test_two_passes_share_filters_and_both_reach_the_weights():
    layer, x = nn.Conv2d(64, 64, 3, 1, 1), torch.randn(2, 25, 64, 4, 4)
    (expected,) = torch.autograd.grad(layer(x.flatten(0, 1)).square().sum(), layer.weight)
    winograd.use_winograd(layer)
    with winograd.filters_shared():
        sum(layer(half).square().sum() for half in x).backward()
    assert (layer.weight.grad - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize(
    ("name", "stages", "shape"),
    [
        ("resnet18", 3, (256, 16)),
        ("vit_tiny_patch16_224", None, (192, 17)),
        ("swin_tiny_patch4_window7_224", 1, (192, 64)),
    ],
)
def test_any_timm_model_gives_channels_by_places(name, stages, shape):
    assert Backbone(name, 64, stages, False)(torch.rand(2, 3, 64, 64)).shape == (2, *shape)
