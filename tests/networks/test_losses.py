"""Each loss against a value worked out by hand."""

import math

import pytest
import torch

from muntin.networks.calibration import fit_temperature
from muntin.networks.consistency import agreed_answers, consistency_loss
from muntin.networks.gan import Generator, discriminator_loss, feature_matching_loss
from muntin.networks.window_heads import MAX_COUNT, PaperHead, StructureHead, parameter_error

NAN = math.nan


def test_the_weightless_discriminator():
    # Nine logits of 0 give Z = 9 and D = 0.9. Nine of log(1/27) give Z = 1/3 and D = 0.25.
    real, fake = torch.zeros(2, 9), torch.full((3, 9), math.log(1 / 27))
    assert discriminator_loss(real.logsumexp(1), fake.logsumexp(1)) == pytest.approx(-math.log(0.9) - math.log(0.75))


def test_feature_matching():
    # The means are (2, 3) and (0, 4).
    assert feature_matching_loss(torch.tensor([[1.0, 2], [3, 4]]), torch.tensor([[0.0, 4]])) == (4 + 1) / 2


def test_consistency_teaches_only_what_is_sure():
    # The first window surely has one row, and its columns are in doubt. The second is wholly in doubt.
    answers = torch.tensor([[0.5, 0.5] + [0] * 7, [1 / 9] * 9])
    assert consistency_loss(torch.zeros(2, 9), answers) == pytest.approx(math.log(3) / 2)


def test_only_windows_of_one_facade_and_size_share_their_answers():
    # Three sure 2x2 windows, and four that lean to 1x1: a twin, one elsewhere, a taller one, and a sure one.
    sure, unsure, odd = torch.eye(9)[4], torch.tensor([0.36, 0.24, 0, 0.24, 0.16, 0, 0, 0, 0]), torch.eye(9)[0]
    probabilities, facades = torch.stack([sure] * 3 + [unsure] * 3 + [odd]), torch.tensor([7, 7, 7, 7, 8, 7, 7])
    sizes = torch.tensor([[30.0, 50]] * 5 + [[30, 80]] + [[30, 50]]).log()
    answers = agreed_answers(probabilities, torch.ones(7, 2), facades, sizes)
    assert answers.argmax(1).tolist() == [4, 4, 4, 4, 0, 1, 0]
    assert torch.allclose(answers[4], unsure) and torch.allclose(answers.sum(1), torch.ones(7))


def test_mae_sums_a_window_and_averages_windows():
    truth = torch.tensor([[1.0, 2, 3, 4, 5, 6], [1, 1, -1, 0, 0, NAN]])
    assert parameter_error(torch.zeros(2, 6), truth) == (21 + 3) / 2


def test_the_papers_cross_entropy():
    logits = torch.tensor([[math.log(8.0)] + [0.0] * 8])
    assert PaperHead(4, 1).class_loss(logits, {"label": torch.tensor([0])}) == pytest.approx(math.log(2))


def test_missing_labels_teach_nothing_and_are_not_guessed():
    head, classes = StructureHead(4, 1), torch.zeros(1, 3 * MAX_COUNT + 1, requires_grad=True)
    labels = {"rows": 2.0, "cols": 3.0, "top_cols": NAN, "arch": NAN}
    loss = head.class_loss(classes, {name: torch.tensor([value]) for name, value in labels.items()})
    loss.backward()
    assert loss.item() == pytest.approx(2 * math.log(MAX_COUNT))
    assert not classes.grad[0, 2 * MAX_COUNT :].any()
    read = head.decode(classes.detach(), None, torch.ones(()))
    assert read["top_cols"].isnan().all() and read["arch"].isnan().all()


def test_a_structure_is_decoded_consistently():
    torch.manual_seed(0)
    head = StructureHead(4, 1)
    head.taught.fill_(1)
    classes, geometry = torch.randn(200, 3 * MAX_COUNT + 1) * 4, head.typical + torch.randn(200, 7)
    read = head.decode(classes, geometry, torch.tensor(1.7))
    rows, cols, box = read["rows"], read["cols"], read["parameters"]
    assert torch.equal(3 * rows.clamp(max=3) + cols.clamp(max=3) - 4, head.type_logits(classes).argmax(1).float())
    assert (read["top_cols"] <= cols).all() and torch.equal(read["transom"].isfinite(), rows == 2)
    assert torch.allclose(box[:, 4] * cols, box[:, 2] - box[:, 0])


def test_three_or_more_is_window_over_cell():
    read = PaperHead(4, 1).decode(torch.eye(9)[[5]], torch.tensor([[2.0, 4, 62, 44, 14, 10]]), torch.ones(()))
    assert [read[name].item() for name in ("rows", "cols", "transom")] == [2, 4, 0.25]


def test_calibration_undoes_overconfidence():
    torch.manual_seed(0)
    logits = torch.randn(4000, 9) * 2
    assert fit_temperature(logits * 2.5, torch.multinomial(logits.softmax(1), 1)[:, 0]) == pytest.approx(2.5, rel=0.08)


def test_a_small_flawless_validation_set_does_not_make_the_model_certain():
    logits = torch.eye(9).repeat(10, 1) * 8
    assert (logits / fit_temperature(logits, logits.argmax(1))).softmax(1).max() < 0.995


def test_the_generator_is_dcgans():
    generator, noise = Generator(32), torch.randn(3, 100)
    start = generator.project(noise).view(3, 4, 4, 32).permute(0, 3, 1, 2)
    assert torch.allclose(generator(noise), generator.layers(start).tanh() / 2 + 0.5, atol=1e-5)
    assert generator(noise).shape == (3, 3, 64, 64)
