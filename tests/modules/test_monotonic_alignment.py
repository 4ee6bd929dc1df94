import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sifivits.commons import Gaussian, durations_to_indices, round_durations, sequence_mask
from sifivits.config.schema import AlignmentConfig
from sifivits.modules.monotonic_alignment import (
    add_diagonal_prior,
    add_noise,
    log_likelihoods,
    search,
    search_on_device,
)
from sifivits.training.optim.schedules import mas_options

SEARCHES = pytest.mark.parametrize("find", [search, search_on_device])
sizes = st.integers(1, 6).flatmap(
    lambda symbols: st.tuples(st.integers(symbols, 11), st.just(symbols))
)


def brute_force(scores):
    frames, symbols = scores.shape
    candidates = [
        np.diff([0, *cuts, frames])
        for cuts in itertools.combinations(range(1, frames), symbols - 1)
    ]
    return max(candidates, key=lambda d: scores[range(frames), np.repeat(range(symbols), d)].sum())


@SEARCHES
@given(st.lists(sizes, min_size=1, max_size=4), st.integers(0, 2**32))
def test_search_matches_brute_force(find, shapes, seed):
    scores = torch.randn(len(shapes), 12, 7, generator=torch.Generator().manual_seed(seed))
    frame_lengths, symbol_lengths = torch.tensor(shapes).T
    found = find(scores, frame_lengths=frame_lengths, symbol_lengths=symbol_lengths)
    for clip, (frames, symbols) in enumerate(shapes):
        best = brute_force(scores[clip, :frames, :symbols].double().numpy())
        assert found[clip].tolist() == [*best, *[0] * (7 - symbols)]


@SEARCHES
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 0.0])
def test_degenerate_scores_still_give_a_valid_path(find, value):
    scores = torch.full((1, 9, 4), value)
    found = find(scores, frame_lengths=torch.tensor([8]), symbol_lengths=torch.tensor([4]))
    assert found.sum() == 8
    assert found.min() >= 1


def test_scores_are_gaussian_log_likelihoods_in_float32_under_autocast():
    latent, prior = torch.randn(2, 3, 5), Gaussian(torch.randn(2, 3, 4), torch.randn(2, 3, 4) / 4)
    with torch.autocast("cpu", torch.bfloat16):
        scores = log_likelihoods(latent, prior)
    normal = torch.distributions.Normal(prior.mean[:, :, None], prior.log_scale.exp()[:, :, None])
    expected = normal.log_prob(latent[..., None]).sum(1) + 1.5 * np.log(2 * np.pi)
    torch.testing.assert_close(scores, expected, atol=1e-4, rtol=1e-4)


def test_noise_takes_its_spread_from_valid_cells():
    torch.manual_seed(0)
    scores, valid = torch.full((1, 100, 100), -1e4), torch.zeros(1, 100, 100)
    scores[:, :60, :60], valid[:, :60, :60] = 5 * torch.randn(60, 60), 1
    added = add_noise(scores, valid, 0.01) - scores
    assert float(added[:, :60, :60].std()) == pytest.approx(0.05, rel=0.05)


def test_guide_alone_gives_each_clip_its_own_even_pace():
    frames, symbols = torch.tensor([12, 6]), torch.tensor([4, 3])
    masks = {"frame_mask": sequence_mask(frames, 14), "symbol_mask": sequence_mask(symbols, 5)}
    scores = add_diagonal_prior(torch.zeros(2, 14, 5), **masks, weight=0.1)
    found = search(scores, frame_lengths=frames, symbol_lengths=symbols)
    assert found.tolist() == [[3, 3, 3, 3, 0], [2, 2, 2, 0, 0]]


def test_the_noise_and_the_diagonal_prior_fade_to_zero():
    config = AlignmentConfig(guide_steps=10_000)
    noise, guide = zip(*(mas_options(config, step) for step in (0, 2500, 5000, 10**6)), strict=True)
    assert noise == pytest.approx([0.01, 0.005, 0, 0])
    assert guide == pytest.approx([1, 0.75, 0.5, 0])


def test_durations_expand_to_frames():
    assert durations_to_indices(torch.tensor([[2, 0, 1, 3]]), 6).tolist() == [[0, 0, 2, 3, 3, 3]]


@given(st.lists(st.integers(4, 80), min_size=1, max_size=200), st.floats(0.1, 10))
def test_rounding_errors_do_not_add_up(quarters, stretch):
    exact = torch.tensor([quarters], dtype=torch.float64) / 4
    assert (
        round_durations(exact, stretch).cumsum(1) - exact.cumsum(1) * stretch
    ).abs().max() <= 0.5


def test_rounding_keeps_the_speaking_rate_and_ignores_the_last_bit():
    exact = 1 + 3 * torch.rand(1, 1000, generator=torch.Generator().manual_seed(0))
    assert round_durations(exact).sum() / exact.sum() == pytest.approx(1, abs=3e-3)
    assert round_durations(torch.full((1, 1000), 1.1)).sum() == 1100
    assert torch.equal(round_durations(exact * (1 + 1e-6)), round_durations(exact))
