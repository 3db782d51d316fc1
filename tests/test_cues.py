from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import SETTINGS, spectra

from binloc.core.features import cues, itd, onsets
from binloc.core.features.stft import from_stft
from binloc.core.features.windows import Windows
from binloc.core.models import gaussian_process
from binloc.core.space.directions import angles, unit
from binloc.core.space.lattice import Lattice
from binloc.core.space.products import TiledVectors, rowwise_product
from binloc.core.space.region import Region


def complex_normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j]


@given(st.integers(0, 1000))
def test_the_boost_equals_whitening_the_two_ears_signals(seed):
    rng = np.random.default_rng(seed)
    field, sound = complex_normal(rng, 2, 2) @ complex_normal(rng, 2, 30), complex_normal(rng, 2, 5)
    values, vectors = np.linalg.eigh(field @ field.conj().T)
    white = from_stft(vectors / np.sqrt(values) @ vectors.conj().T @ sound)
    expected = (cues.STOKES[1:] @ white) / (white[0] + white[1])

    whitener = cues.whitening(from_stft(field).sum(axis=1, keepdims=True), max_condition=1e9)
    found = cues.whitened(whitener, from_stft(sound).T[..., None])
    np.testing.assert_allclose(found[..., 0].T, expected, atol=0.02)


def test_diffuse_sound_does_not_bend_the_direct_cues():
    rng = np.random.default_rng(0)
    diffuse = from_stft(complex_normal(rng, 2, 6, 20)).sum(axis=1)
    direct = from_stft(complex_normal(rng, 2, 20))
    found = cues.direct_cues(cues.whitening(diffuse), direct + 3 * diffuse)
    np.testing.assert_allclose(found, cues.STOKES[1:] @ direct / (direct[0] + direct[1]), atol=2e-3)


@given(st.floats(-0.003, 0.003))
def test_a_delay_is_measured(delay_s):
    hertz = SETTINGS.frequencies_hz[2:238]
    ahead = np.tile(np.array([0, 1, 0], np.float32)[:, None], (1, 1, len(hertz)))
    heard = cues.delayed(ahead, np.array([delay_s]), hertz)
    assert itd.measure(heard, np.ones((1, len(hertz)), np.float32), hertz)[0] == pytest.approx(
        delay_s, abs=6e-6
    )


def test_the_delay_law_ignores_a_few_wrong_delays():
    doa = unit(np.arange(-90, 91, 10))
    truth = 260e-6 * (doa[:, 1] + np.arcsin(doa[:, 1]))
    measured = truth.copy()
    measured[[2, 9, 15]] = 0.002, -600e-6, -500e-6
    assert np.abs(itd.terms(doa) @ itd.fit_model(doa, measured, True) - truth)[1:-1].max() < 15e-6


def test_kriging_residuals_are_those_of_leaving_each_site_out(monkeypatch):
    monkeypatch.setattr(gaussian_process, "NOISE_SHARES", [0.01])
    sites = Region().scatter(25)
    values = np.sin(3 * sites)[..., None]
    process = gaussian_process.fit(sites, values, np.zeros(3))
    others = np.arange(25) != 7
    weights = np.linalg.solve(
        gaussian_process.kernel(sites[others], sites[others]) + 0.3 + 0.01 * np.eye(24),
        values[others, :, 0] - process.mean.T,
    )
    guess = process.mean.T + (gaussian_process.kernel(sites[7:8], sites[others]) + 0.3) @ weights
    np.testing.assert_allclose(process.residuals[7, :, 0], values[7, :, 0] - guess[0], atol=1e-5)


@pytest.mark.parametrize("region", [Region(), Region(150, 260, -10, 90), Region(-90, 90, 20, 20)])
def test_the_lattice_finds_the_most_of_a_smooth_function_near_each_point(region):
    lattice = Lattice(region, 4.0)

    def wave(doa):
        return np.cos(9 * doa @ [0.3, 0.8, 0.5]).astype(np.float32)

    cells = np.arange(len(lattice.centres))
    found = lattice.maxima(wave(lattice.nodes)[None], 0 * cells, cells)
    azimuth, elevation = angles(lattice.points)
    shifts = np.linspace(-0.5, 0.5, 9)[:, None, None]
    across, up = (np.ptp(axis.points_deg[0, :2]) for axis in (lattice.azimuth, lattice.elevation))
    near = np.concatenate(
        [unit(azimuth + across * shifts, elevation), unit(azimuth, elevation + up * shifts)]
    )
    np.testing.assert_allclose(found, wave(near).max(axis=0), atol=4e-3)


@pytest.mark.parametrize("region", [Region(), Region(-60, 100, -30, 40), Region(-90, 90, 0, 0)])
def test_a_lattice_follows_a_wave_between_its_nodes(region):
    def wave(doa):
        return np.cos(doa @ [5, 14, 4] + 1).astype("f4")

    lattice, doa = Lattice(region, 5), region.scatter(500)
    found = lattice.between(wave(lattice.nodes), lattice.places(*angles(doa)))
    np.testing.assert_allclose(found, wave(doa), atol=0.02)


@given(rows=st.integers(1, 45), inner=st.integers(1, 400), columns=st.integers(1, 300))
def test_a_product_gives_each_row_the_same_bits_in_any_company(rows, inner, columns):
    rng = np.random.default_rng(0)
    rows, vectors = (
        rng.normal(size=(rows, inner)).astype("f4"),
        rng.normal(size=(columns, inner)).astype("f4"),
    )
    for product in (partial(rowwise_product, matrix=vectors.T), TiledVectors(vectors).products):
        together = product(rows)
        np.testing.assert_allclose(together, rows.astype(float) @ vectors.T, atol=2e-4)
        assert np.array_equal(np.vstack([product(row[None]) for row in rows]), together)


def test_an_onset_outweighs_its_echo_and_steady_noise():
    sound = 1e-3 * np.random.default_rng(0).normal(size=(16000, 2))
    sound[8000:] *= 1 + 100 * np.exp(-np.arange(8000) / 800)[:, None]
    weight = onsets.OnsetWeigher(SETTINGS)(spectra(sound)).weight.mean(axis=1)
    assert weight[30:32].max() > 100 * max(weight[34:40].mean(), weight[:28].mean())


@given(st.floats(0.05, 1.5), st.floats(0.02, 2), st.integers(0, 200), st.integers(1, 70))
def test_windows_hold_the_frames_centred_in_them_whatever_the_blocks(length_s, step_s, count, block):
    numbers = np.broadcast_to(np.arange(count, dtype=np.float32)[:, None], (4, count, SETTINGS.bins))
    windows = Windows(SETTINGS, lambda segment: segment[0, :, 0].tolist(), list.__add__, length_s, step_s)
    found = [done for at in range(0, count, block) for done in windows.push(numbers[:, at : at + block])]
    found += windows.close(np.inf)
    centres_s = (np.arange(count) + 1) * SETTINGS.hop_s + 1e-8
    assert found
    for number, (start_s, end_s, held) in enumerate(found):
        assert start_s == pytest.approx(number * step_s)
        assert (held or []) == np.flatnonzero((centres_s >= start_s) & (centres_s < end_s)).tolist()
    if step_s <= length_s and count:
        assert found[-1].summary[-1] == count - 1


@pytest.mark.parametrize(
    ("azimuth", "elevation", "expected"),
    [
        (np.arange(-90, 91, 45), 0, (-90, 90, 0, 0)),
        ([140, 160, 180, -160, -140], 0, (140, 220, 0, 0)),
        (np.arange(0, 360, 72), 10, (-180, 180, 10, 10)),
        ([-90, -80, -20, -5, 5, 20, 90], 0, (-90, 90, 0, 0)),
        ([[-20, 0, 20]], [[-10], [15]], (-20, 20, -10, 15)),
        ([np.arange(0, 360, 30)], [[-30], [0], [30], [60], [80]], (-180, 180, -30, 90)),
    ],
)
def test_a_region_spans_its_directions_and_their_gaps(azimuth, elevation, expected):
    assert Region.spanning(unit(azimuth, elevation).reshape(-1, 3)) == pytest.approx(expected)
