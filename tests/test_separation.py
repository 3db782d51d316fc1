from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import fftconvolve

from binloc.core.features.stft import from_stft
from binloc.core.separation import hermitian, mnmf
from binloc.core.separation.pipeline import Talkers, separate
from binloc.core.separation.schedule import Schedule, Span
from binloc.core.separation.subbands import Subbands
from binloc.core.space.directions import angles, unit
from binloc.core.space.pose import Pose

ROOT = Path(__file__).parents[1]
RATE = 16000
FREQUENCIES_HZ = np.arange(2, 237) * 31.25


@cache
def kemar(rate):
    """Responses (direction, ear, tap) and their azimuths and elevations."""
    with h5py.File(ROOT / "binloc/data/kemar.sofa") as sofa:
        responses, angles = sofa["Data.IR"][:], sofa["SourcePosition"][:, :2]
    return soxr.resample(responses.reshape(-1, 512).T, 44100, rate).T.reshape(len(angles), 2, -1), angles


def response(azimuth, rate=RATE):
    responses, angles = kemar(rate)
    return responses[np.abs(angles - [azimuth % 360, 0]).sum(axis=1).argmin()]


def talkers_at(azimuths):
    def spectra(responses):
        return from_stft(np.fft.rfft(responses, 512)[..., 2:237].swapaxes(0, 1))

    cues = spectra(np.array([response(azimuth) for azimuth in azimuths])).swapaxes(0, 1)
    cues /= cues[:, :2].sum(axis=1, keepdims=True)
    cross, lags = cues[:, 2] + 1j * cues[:, 3], np.linspace(-1e-3, 1e-3, 401)
    delays = lags[(cross @ np.exp(-2j * np.pi * np.outer(FREQUENCIES_HZ, lags))).real.argmax(axis=1)]
    cross *= np.exp(-2j * np.pi * np.outer(delays, FREQUENCIES_HZ))
    cues[:, 2], cues[:, 3] = cross.real, cross.imag
    diffuse = spectra(kemar(RATE)[0]).mean(axis=1)
    return Talkers(FREQUENCIES_HZ, cues, delays, diffuse / diffuse[:2].sum(axis=0))


def voices(count, seconds):
    """The one reading from different places and at different speeds, which changes its pitch."""
    speech = soundfile.read(ROOT / "data/speech.flac")[0]
    takes = [soxr.resample(np.roll(speech, -8000 - 19000 * n), 1 + 0.17 * n, 1) for n in range(count)]
    return np.array([np.resize(take, int(seconds * RATE)) for take in takes])


def heard(dry, azimuths, rt60_s=0.0, rate=RATE):
    """Images (S, samples, 2). A room adds a diffuse tail 5 dB below the direct sound."""
    rng, images = np.random.default_rng(1), []
    for take, azimuth in zip(dry, azimuths, strict=True):
        ir = response(azimuth, rate)
        if rt60_s:
            time = np.arange(int(rt60_s * rate)) / rate
            around = kemar(rate)[0][::30]
            noise = rng.normal(size=(len(around), 1, len(time))) * (time > 0.01) * 1e-3 ** (time / rt60_s)
            tail = fftconvolve(noise, around, axes=-1).sum(axis=0)
            tail *= 0.56 * np.linalg.norm(ir) / np.linalg.norm(tail)
            tail[:, : ir.shape[1]] += ir
            ir = tail
        images.append(fftconvolve(take[None], ir, axes=-1)[:, : len(take)].T)
    return (np.array(images) / np.std(images, axis=(1, 2), keepdims=True) / 20).astype(np.float32)


STILL = Pose(np.zeros(1), np.zeros((1, 3)))


def separated(blocks, seconds, azimuths, rate=RATE, times=None, pose=STILL):
    """`times` are each talker's starts and ends. By default they all speak throughout."""
    times = times or [[(0, seconds)]] * len(azimuths)
    spans = [
        [Span(*span, unit(azimuth)) for span in own] for own, azimuth in zip(times, azimuths, strict=True)
    ]
    return separate(blocks, rate, Schedule(spans, seconds, pose), lambda doa: talkers_at(angles(doa)[0]))


def split(mixture, azimuths, rate=RATE, cuts=(), **options):
    blocks = list(separated(np.split(mixture, cuts), len(mixture) / rate, azimuths, rate, **options))
    assert all(block.dtype == np.float32 for block in blocks)
    return np.concatenate(blocks, axis=1)


def decibels(sound, reference):
    return 10 * np.log10(np.sum(sound**2, axis=(-2, -1)) / np.sum(reference**2, axis=(-2, -1)))


def gains_db(estimates, images):
    """With no rescaling, shifting or reordering, so a wrong level, delay, ear or output counts as error."""
    return decibels(images.sum(axis=0) - images, estimates - images)


@pytest.mark.parametrize(
    ("azimuths", "rt60_s", "least_db"),
    [([30, -20], 0, 14), ([30, -20], 0.5, 9), ([-50, 45, 0], 0.5, 8), ([-80, -40, -15, 10, 35, 75], 0, 7)],
)
def test_each_talker_comes_out_in_place_though_the_directions_are_off(azimuths, rt60_s, least_db):
    images = heard(voices(len(azimuths), 3), azimuths, rt60_s)
    estimates = split(images.sum(axis=0), np.add(azimuths, 5))
    assert estimates.shape == images.shape
    assert gains_db(estimates, images).min() > least_db
    assert decibels(estimates.sum(axis=0) - images.sum(axis=0), images.sum(axis=0)) < -50


@pytest.fixture(scope="module")
def conversation():
    """14 s, in which the first talker says nothing during the whole of the second segment."""
    dry = voices(2, 14)
    dry[0, 4 * RATE : 10 * RATE] = 0
    images = heard(dry, [-35, 25], 0.3)
    return images, split(images.sum(axis=0), [-35, 25])


def test_a_talker_keeps_its_output_across_a_long_pause(conversation):
    images, estimates = conversation
    for part in (slice(4 * RATE), slice(10 * RATE, None)):
        assert gains_db(estimates[:, part], images[:, part]).min() > 8
    pause = slice(5 * RATE, 10 * RATE)
    assert decibels(*estimates[:, pause]) < -20


def test_segments_join_without_a_seam(conversation):
    images, estimates = conversation
    np.testing.assert_allclose(estimates.sum(axis=0), images.sum(axis=0), atol=1e-3)


def test_block_sizes_change_nothing(conversation):
    images, estimates = conversation
    cuts = [0, 1, 1, *range(777, 9 * RATE, 3001)]
    np.testing.assert_array_equal(split(images.sum(axis=0), [-35, 25], cuts=cuts), estimates)


def test_a_file_is_silent_outside_its_turns(conversation):
    images, _ = conversation
    estimates = split(images.sum(axis=0), [-35, 25], times=[[(0, 4), (10, 14)], [(0, 14)]])
    assert not estimates[0, 5 * RATE : 9 * RATE].any()
    assert gains_db(estimates, images).min() > 10
    np.testing.assert_allclose(estimates.sum(axis=0), images.sum(axis=0), atol=1e-5)


@given(st.lists(st.lists(st.floats(0, 20), min_size=2, max_size=6, unique=True), min_size=2, max_size=4))
def test_segments_tile_the_recording_and_some_file_is_always_open(edges):
    spans = [[Span(*pair, unit(0)) for pair in zip(*[iter(sorted(own))] * 2, strict=False)] for own in edges]
    schedule, time_s = Schedule(spans, 20, STILL), np.arange(0, 20, 0.01)
    starts, ends, crowded = np.array(list(schedule.segments())).T
    assert [0, *ends] == [*starts, 20]
    gates = schedule.gates(time_s)
    assert (np.max(list(gates.values()), axis=0) == 1).all()
    speaking = [np.any([(s.start_s < time_s) & (time_s < s.end_s) for s in own], axis=0) for own in spans]
    assert all((gates[n][own] == 1).all() for n, own in enumerate(speaking) if own.any())
    assert crowded[np.searchsorted(ends, time_s[np.sum(speaking, axis=0) > 1])].all()


def test_talkers_are_followed_as_the_head_turns():
    dry, pose = voices(2, 6), Pose(np.array([2.9, 3.1]), np.array([[0, 0, 0], [60, 0, 0]]))
    halves = heard(dry[:, : 3 * RATE], [30, -30]), heard(dry[:, 3 * RATE :], [-30, -90])
    images = np.concatenate(halves, axis=1)
    assert gains_db(split(images.sum(axis=0), [30, -30], pose=pose), images).min() > 8


def test_output_starts_before_a_long_input_is_read():
    seconds = iter([np.zeros((RATE, 2), np.float32)] * 100)
    next(separated(seconds, 100, [30, -30]))
    assert len(list(seconds)) > 90


@pytest.mark.parametrize("rate", [44100, 48000])
def test_sound_above_the_model_is_separated_too(rate):
    dry = soxr.resample(voices(2, 2).T, RATE, rate).T
    # Hiss that follows each voice stands in for the treble that the reading lacks.
    dry += 0.3 * np.abs(dry) * np.random.default_rng(2).normal(size=dry.shape)
    images = heard(dry, [40, -30], rate=rate)
    estimates = split(images.sum(axis=0), [40, -30], rate)

    def treble(sound):
        return np.fft.irfft(np.fft.rfft(sound, axis=1) * (np.arange(rate + 1) > 2 * 9000)[:, None], axis=1)

    assert gains_db(estimates, images).min() > 12
    assert gains_db(treble(estimates), treble(images)).min() > 8


def awkward_sounds():
    noise = np.random.default_rng(3).normal(size=(6000, 2))
    tone = np.sin(0.2 * np.arange(6000))[:, None] * [1, 0.5]
    return {
        "silence": 0 * noise,
        "mostly silence": noise * (np.arange(6000) > 5500)[:, None],
        "very quiet": 1e-30 * noise,
        "very loud": 1e30 * noise,
        "one sample": noise[:1],
        "under a frame": noise[:300],
        "tone": tone,
        "offset": 1 + 1e-4 * noise,
        "dual mono": noise[:, [0, 0]],
        "opposite ears": noise[:, :1] * [1, -1],
        "dead ear": noise * [1, 0],
    }


@pytest.mark.parametrize("rate", [8000, 48000])
@pytest.mark.parametrize("name", awkward_sounds())
def test_awkward_sound_is_shared_out_whole(name, rate):
    mixture = awkward_sounds()[name].astype(np.float32)
    estimates = split(mixture, [0, 60, 180], rate)
    assert estimates.shape == (3, *mixture.shape)
    np.testing.assert_allclose(estimates.sum(axis=0), mixture, rtol=0, atol=0.01 * np.abs(mixture).max())


def test_no_samples_give_no_blocks():
    assert not list(separated([np.empty((0, 2), np.float32)], 0, [30, -30]))


def test_a_lone_talker_is_passed_through():
    images = heard(voices(1, 1), [20])
    np.testing.assert_array_equal(split(images[0], [20], cuts=[100]), images)


@pytest.mark.parametrize("top_hz", [300, 1000])
def test_subbands_give_back_the_spectrum_up_to_their_top(top_hz):
    spectrum = np.fft.rfft(np.random.default_rng(4).normal(size=(3, 2, 4000)), norm="ortho")
    bank, again = Subbands(2, 13, top_hz), np.zeros_like(spectrum)
    bank.add(bank.analysed(spectrum), again)
    np.testing.assert_allclose(again[..., : 2 * top_hz + 1], spectrum[..., : 2 * top_hz + 1], atol=1e-5)
    assert not again[..., 2 * (top_hz + 30) :].any()


def test_a_pip_is_in_the_bin_of_its_time_and_frequency():
    time_s = np.arange(4000) / 2000
    pip = np.exp(-(((time_s - 0.6) / 0.03) ** 2)) * np.sin(2 * np.pi * 420 * time_s)
    bank = Subbands(2, 13, 1000)
    bins = np.abs(bank.analysed(np.fft.rfft(pip)))
    subband, frame = np.unravel_index(bins.argmax(), bins.shape)
    assert bank.frequencies_hz[subband] == pytest.approx(420, abs=bank.frequencies_hz[1] / 2)
    assert bank.times_s[frame] == pytest.approx(0.6, abs=bank.hop_s / 2)


def random_covariances(rng, *shape):
    return hermitian.from_spectra(from_stft(rng.normal(size=(2, *shape, 3, 2)) @ [1, 1j]).sum(axis=-1))


def dense(matrices):
    """The same matrices written out, (..., 2, 2)."""
    a, b, c, d = matrices
    return np.stack([a + b, c + 1j * d, c - 1j * d, a - b], axis=-1).reshape(*a.shape, 2, 2)


def test_the_geometric_mean_solves_its_equation():
    x, y = random_covariances(np.random.default_rng(5), 2, 10).swapaxes(0, 1)
    mean, x, y = map(dense, (hermitian.geometric_mean(x, y), x, y))
    np.testing.assert_allclose(mean @ np.linalg.inv(x) @ mean, y, atol=1e-3)


def test_the_gradient_agrees_with_dense_algebra():
    rng = np.random.default_rng(6)
    observed, covariances = random_covariances(rng, 5, 7), random_covariances(rng, 3, 5)
    powers = rng.uniform(0.1, 2, (3, 5, 7)).astype(np.float32)
    rising, falling = mnmf.Gradient.at(observed, powers, covariances).of_powers(covariances)
    parts = dense(covariances)
    inverse = np.linalg.inv(np.einsum("pft,pfij->ftij", powers, parts))
    for slope, whole in (falling, inverse), (rising, inverse @ dense(observed) @ inverse):
        np.testing.assert_allclose(2 * slope, np.einsum("ftij,pfji->pft", whole, parts).real, rtol=1e-3)


def test_the_wiener_filter_agrees_with_dense_algebra():
    rng = np.random.default_rng(7)
    channels, covariances = rng.normal(size=(2, 5, 7, 2)) @ [1, 1j], random_covariances(rng, 6, 5)
    powers = rng.uniform(0.1, 2, (6, 5, 7)).astype(np.float32)
    talkers = np.einsum("pft,pfij->pftij", powers, dense(covariances)).reshape(2, 3, 5, 7, 2, 2).sum(axis=0)
    images = np.einsum("sftij,jft->isft", talkers @ np.linalg.inv(talkers.sum(axis=0)), channels)
    np.testing.assert_allclose(mnmf.wiener(channels, powers, covariances, 3), images, atol=1e-4)


@pytest.mark.parametrize("frames", [1, 5, 40])
def test_a_tail_decays_after_its_own_sound_and_folding_is_its_transpose(frames):
    tail, impulses = mnmf.Tail(hop_s=mnmf.TAIL_DELAY_S / 2), np.eye(frames, dtype=np.float32)[None]
    kernel, decay = tail.appended(impulses)[1], np.exp(-tail.hop_s / mnmf.TAIL_DECAY_S)
    lag = np.arange(frames) - np.arange(frames)[:, None] - 2
    assert not kernel[lag < 0].any()
    np.testing.assert_allclose(
        kernel, (lag >= 0) * (1 - decay) * decay**lag, atol=mnmf.TAIL_END * (1 - decay)
    )
    folded = tail.folded(np.concatenate([impulses, 2 * impulses]))
    np.testing.assert_allclose(folded, impulses + 2 * kernel.T, atol=1e-6)
