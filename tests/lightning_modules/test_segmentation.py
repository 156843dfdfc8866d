import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torchmetrics.functional.classification import multiclass_f1_score, multiclass_jaccard_index
from torchmetrics.functional.detection import panoptic_quality

from muntin.grammar.random_house import random_house
from muntin.grammar.render_house import random_camera, render_house
from muntin.lightning_modules.mask_scores import class_scores, pair_counts, panoptic_counts, panoptic_scores
from muntin.networks.cube_fields import FIELDS, cube_losses
from muntin.networks.mask_losses import mask_losses, penalties
from muntin.networks.muon import Muon
from muntin.networks.segmenter import Segmenter, full_size_mask
from muntin.networks.separate import separate

seeds = st.integers(0, 10_000).map(np.random.default_rng)


def network(architecture, classes="abcd", grey=False, stride=8, dropout=(0, 0, 0), cubes=False):
    encoder = "tu-resnet10t" if "smp" in architecture else "resnet18"
    return Segmenter(list(classes), 64, False, architecture, encoder, stride, dropout, grey, cubes)


@given(seeds)
def test_mean_iou_and_f1_are_those_of_one_confusion_matrix(rng):
    truth, answer = rng.choice([0, 1, 3, 255], (9, 9)), rng.choice([0, 1, 2], (9, 9))
    iou, f1 = class_scores(pair_counts(truth, answer, 6, 6))
    pair = torch.tensor(answer), torch.tensor(truth)
    assert np.nanmean(iou) == pytest.approx(multiclass_jaccard_index(*pair, 6, ignore_index=255).item(), abs=1e-6)
    assert np.nanmean(f1) == pytest.approx(multiclass_f1_score(*pair, 6, ignore_index=255).item(), abs=1e-6)


@given(seeds)
def test_panoptic_quality_is_torchmetrics(rng):
    truth = rng.integers(6, size=(12, 12))
    answer = np.where(
        rng.random(truth.shape) < 0.7, rng.permutation(6)[truth] * (truth > 0), rng.integers(8, size=(12, 12))
    )
    pair = (torch.tensor(np.stack([objects > 0, objects], -1))[None] for objects in (answer, truth))
    expected = panoptic_quality(*pair, things={1}, stuffs={0}, return_per_class=True)[0, 0]
    assert panoptic_scores(panoptic_counts(truth, answer))["pq"] == pytest.approx(expected.item())


def test_losses_skip_unlabelled_pixels_and_help_rare_classes():
    torch.manual_seed(0)
    logits, mask, weights = torch.randn(2, 3, 8, 8), torch.randint(2, (2, 8, 8)), torch.tensor([1.0, 4, 2])
    mask[0, :3] = 255
    plain, focal = (mask_losses(logits, mask, weights, exponent, True) for exponent in (0, 2))
    assert torch.allclose(plain["cross_entropy"], functional.cross_entropy(logits, mask, weights, ignore_index=255))
    assert focal["cross_entropy"] < plain["cross_entropy"]
    shares, labels = logits.softmax(1).movedim(1, -1)[mask != 255], functional.one_hot(mask[mask != 255], 3)
    dice = 2 * (shares * labels).sum(0) / (shares.sum(0) + labels.sum(0) + 1)
    assert plain["dice"].item() == pytest.approx(1 - dice[:2].mean().item(), abs=1e-6)
    assert penalties([torch.tensor([[-2.0, 1]]), torch.tensor([[3.0]])], 0.5, 2) == {"l1": 3, "l2": 28}


def test_the_fields_with_the_least_loss_give_back_the_cubes_and_their_sightings():
    house = random_house(rng := np.random.default_rng(3))
    render = render_house(house, random_camera(rng, house, 96), 96, rng)
    objects, sightings = torch.tensor(render.cubes)[None].long(), torch.tensor(render.sightings).float()
    fields = torch.zeros(1, len(FIELDS), 96, 96, requires_grad=True)
    optimizer = torch.optim.Rprop([fields], 0.1)
    for _ in range(50):
        optimizer.zero_grad()
        sum(cube_losses(fields, objects, functional.pad(sightings, (0, 0, 1, 0))[None]).values()).backward()
        optimizer.step()
    found = separate(fields[0].detach().numpy(), render.cubes > 0)
    assert len(found.sightings) > 5
    for number, sighting in enumerate(found.sightings, 1):
        own = np.bincount(render.cubes[found.numbers == number]).argmax()
        assert (found.numbers[render.cubes == own] == number).all()
        errors = sighting - render.sightings[own - 1]
        assert np.abs([*errors[:5], np.sin(2 * errors[5]), errors[6]]).max() < 0.02


def test_the_papers_networks_have_its_sizes_and_dropout():
    assert sum(w.numel() for w in network("light_unet", grey=True).parameters()) == pytest.approx(1.94e6, rel=0.002)
    for name, rates in {"light_unet": [0.1] * 4 + [0.3] + [0.2] * 4, "linknet": [0.1] * 3 + [0.3]}.items():
        layers = network(name, dropout=(0.1, 0.3, 0.2)).modules()
        assert [layer.p for layer in layers if isinstance(layer, torch.nn.Dropout)] == rates


@pytest.mark.parametrize("architecture", ["res_unet", "linknet", "pspnet", "smp.FPN"])
def test_weights_carry_over_by_class_name(architecture):
    old, new = network(architecture, "abc", stride=32, cubes=True), network(architecture, "xCa", stride=32)
    new.take_weights(old.eval(), "old")
    pictures = torch.rand(2, 3, 64, 64)
    with torch.no_grad():
        first, second = new.eval().logits(pictures), old.logits(pictures)
    assert first.shape == (2, 3, 64, 64) and torch.allclose(first[:, 1:], second[:, [2, 0]], atol=1e-4)
    assert not torch.allclose(first[:, 0], second[:, 1], atol=1e-4)


def test_masks_are_enlarged_through_their_logits():
    logits = torch.randn(3, 6, 8, generator=torch.Generator().manual_seed(0))
    expected = functional.interpolate(logits[None], (30, 41), mode="bilinear")[0].argmax(0)
    assert (full_size_mask(logits.numpy(), (41, 30)) == expected.numpy()).mean() > 0.995


def test_muon_steps_along_the_gradient_with_even_singular_values():
    torch.manual_seed(0)
    weights = [torch.zeros(8, 4, 3, 3, requires_grad=True) for _ in range(2)]
    for weight in weights:
        weight.grad = torch.randn(8, 4, 3, 3) * torch.logspace(-1, 0, 8)[:, None, None, None]
    Muon(weights, 1.0, 0).step()
    for weight in weights:
        values = torch.linalg.svdvals(weight.detach().flatten(1)) / (0.2 * 6)
        assert 0.6 < values.min() < values.max() < 1.3 and (weight * weight.grad).sum() < 0
