import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binom

from muntin.networks.head_solver import doubtful, solve_head
from muntin.networks.screening import by_building, interval, pick_threshold

COLUMNS = [slice(0, 30), slice(30, 230)]


def draw(seed, count, shares, gap=4.0):
    """Only the first group of features tells the class."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(shares), count, p=shares)
    features = rng.normal(size=(count, 230)) + 5
    features[:, :30] += gap * np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30)))[0][labels] / 2**0.5
    return features.astype(np.float16), labels


def solved(features, labels, groups=None):
    return solve_head(features, labels, np.arange(len(labels)) if groups is None else groups, labels.max() + 1, COLUMNS)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_fifth_of_wrong_labels_costs_little_and_is_listed(classes):
    (features, truth), (new, answers) = (draw(seed, 400, [1 / classes] * classes, 5) for seed in (1, 2))
    labels = np.where(np.arange(400) < 80, (truth + 1 + np.arange(400) % (classes - 1)) % classes, truth)
    clean, noisy = solved(features, truth), solved(features, labels)
    accuracy = [((new @ head.weight.T + head.bias).argmax(1) == answers).mean() for head in (clean, noisy)]
    assert accuracy[0] > 0.95 and accuracy[1] > accuracy[0] - 0.03
    top = doubtful(noisy, noisy.held_out, labels)[:80]
    assert np.mean([row < 80 and guess == truth[row] for row, guess, _ in top]) > 0.85
    assert np.abs(clean.weight[:, 30:]).mean() < 0.1 * np.abs(clean.weight[:, :30]).mean()


@pytest.mark.parametrize("gap", [0, 1.5, 4])
def test_a_rare_class_is_neither_lost_nor_inflated(gap):
    (features, labels), (new, answers) = (draw(seed, 3000, [0.97, 0.03], gap) for seed in (1, 2))
    head = solved(features[:1000], labels[:1000])
    chances = softmax(new @ head.weight.T + head.bias, 1)[:, 1]
    assert chances.mean() == pytest.approx(0.03, abs=0.015)
    assert gap < 4 or (chances[answers == 1] > 0.5).mean() > 0.65
    assert gap != 1.5 or chances[answers == 1].mean() > 2.5 * chances[answers == 0].mean()


def test_copies_of_a_building_do_not_vouch_for_each_other():
    features, labels = draw(1, 60, [0.5, 0.5], gap=0)
    head = solved(features.repeat(4, 0), labels.repeat(4), np.arange(60).repeat(4))
    assert (head.held_out.argmax(1) == labels.repeat(4)).mean() < 0.7


@given(st.integers(2, 9), st.integers(2, 3), st.sampled_from([0, 1, 6e4]), st.booleans())
def test_any_few_labels_give_a_finite_head(count, classes, size, one_group):
    features = (np.random.default_rng(count).random((count, 230)) * size).astype(np.float16)
    head = solve_head(features, np.arange(count) % 2, np.arange(count) * (not one_group), classes, COLUMNS)
    assert np.isfinite(head.weight).all() and np.isfinite(head.bias).all() and np.isfinite(head.held_out).all()


@pytest.mark.parametrize("positives", [5, 19, 50, 300])
def test_the_threshold_keeps_its_recall_on_new_pictures(positives):
    scores = torch.rand(400, positives, generator=torch.Generator().manual_seed(0))
    recall = 1 - np.mean([pick_threshold(row, 0.95) for row in scores])
    assert 0.945 <= recall <= 0.965


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_intervals_ends_are_the_shares_that_just_explain_the_count(total, share):
    found = round(share * total)
    low, high = interval(found, total)
    assert low == 0 if found == 0 else binom.sf(found - 1, total, low) == pytest.approx(0.025)
    assert high == 1 if found == total else binom.cdf(found, total, high) == pytest.approx(0.025)


def test_an_unusable_picture_has_no_say_beside_a_usable_one():
    chances = torch.tensor([[0.2, 0.8], [1.0, 0.0], [0.4, 0.6], [0.9, 0.1]])
    combined, usable, _ = by_building(chances, torch.tensor([True, False, True, False]), torch.tensor([5, 5, 5, 9]))
    assert combined[:, 1].tolist() == pytest.approx([0.7, 0.1]) and usable.tolist() == [True, False]
