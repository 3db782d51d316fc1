import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from binloc.core.features.stft import Settings, from_ilpd, phase, resample, to_ilpd, transform
from binloc.errors import UsageError

SOUND = (np.random.default_rng(0).normal(size=(40000, 2)) @ [[0.1, 0.05], [0, 0.02]]).astype(np.float32)


def spectra(blocks, chosen=None, rate_hz=16000):
    chosen = chosen or Settings()
    return np.concatenate(list(transform(resample(blocks, rate_hz, chosen.rate_hz), chosen)), axis=1)


def tone(frequency_hz, rate_hz=16000, gains=(0.5, 0.5), delays_s=(0, 0)):
    times = np.arange(rate_hz)[:, None] / rate_hz - delays_s
    return (gains * np.cos(2 * np.pi * frequency_hz * times)).astype(np.float32)


@pytest.mark.parametrize(("size", "hop"), [(512, 256), (100, 37), (64, 64)])
def test_the_transform_matches_a_plain_dft(size, hop):
    window = np.sin(np.pi * np.arange(size) / size) ** 2
    dft = np.exp(-2j * np.pi * np.outer(np.arange(size), np.arange(size // 2 + 1)) / size)
    frames = np.array([SOUND[start : start + size].T for start in range(0, len(SOUND) - size + 1, hop)])
    left, right = (frames.swapaxes(0, 1) * window) @ dft * np.sqrt(2 / size / np.sum(window**2))
    cross = left * right.conj()
    expected = np.array([abs(left) ** 2, abs(right) ** 2, cross.real, cross.imag])
    found = spectra([SOUND], Settings(16000, size, hop))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-6 * expected.max())


@settings(derandomize=True, deadline=None, max_examples=20)
@given(cuts=st.lists(st.integers(0, len(SOUND)), max_size=8), rate_hz=st.sampled_from([8000, 16000, 44100]))
def test_block_sizes_never_change_the_answer(cuts, rate_hz):
    pieces = np.split(SOUND, sorted(cuts))
    np.testing.assert_array_equal(spectra(pieces, rate_hz=rate_hz), spectra([SOUND], rate_hz=rate_hz))


def test_a_frame_is_given_as_soon_as_it_is_whole():
    blocks = iter([SOUND[:511], SOUND[511:512], SOUND[512:]])
    assert next(transform(blocks, Settings())).shape == (4, 1, 257)
    assert len(next(blocks)) == len(SOUND) - 512


@pytest.mark.parametrize("rate_hz", [8000, 16000, 44100, 96000])
def test_a_source_on_the_left_has_positive_cues_at_any_rate(rate_hz):
    found = spectra([tone(1000, rate_hz, gains=(0.5, 0.25), delays_s=(0, 2e-4))], rate_hz=rate_hz)[:, 5:-5]
    ild_db, ipd_rad, _ = to_ilpd(found)[..., 32]
    assert Settings().frequencies_hz[32] == 1000
    np.testing.assert_allclose(ild_db, 20 * np.log10(2), atol=1e-3)
    np.testing.assert_allclose(ipd_rad, 2 * np.pi * 1000 * 2e-4, atol=1e-3)
    np.testing.assert_allclose(found[0].sum(axis=1), 0.5**2 / 2, rtol=1e-2)


def test_resampling_keeps_the_length_and_does_not_alias():
    result = np.concatenate(list(resample([tone(11000, 48000)], 48000, 16000)))
    assert result.shape == (16000, 2)
    assert abs(result[500:-500]).max() < 1e-4


def test_swapping_the_ears_mirrors_the_cues():
    ild_db, ipd_rad, level_db = to_ilpd(spectra([SOUND])[..., 1:-1])
    mirrored = to_ilpd(spectra([SOUND[:, ::-1]])[..., 1:-1])
    np.testing.assert_allclose(mirrored, [-ild_db, -ipd_rad, level_db], atol=1e-4)


@pytest.mark.parametrize("gains", [(1, 1), (1e-5, 1e-5), (1e4, 1), (1, 0), (0, 1), (0, 0)])
def test_features_keep_the_spectra(gains):
    original = spectra([SOUND * np.float32(gains)])
    error = abs(from_ilpd(to_ilpd(original)) - original)
    assert np.all(error <= 1e-4 * original[:2].sum(axis=0) + 1e-23 * any(gains))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate_hz": 16}, "rate"),
        ({"frame_samples": 511}, "frame"),
        ({"frame_samples": 1 << 20}, "frame"),
        ({"hop_samples": 0}, "hop"),
        ({"hop_samples": 513}, "hop"),
    ],
)
def test_impossible_settings_are_refused(options, message):
    with pytest.raises(UsageError, match=f"a {message} of"):
        Settings(**options)


@given(angle=st.floats(-3.14, 3.14), exponent=st.integers(-25, 25))
def test_the_phase_is_that_of_arctan2(angle, exponent):
    real, imag = np.float32([[np.cos(angle)], [np.sin(angle)]]) * np.float32(10.0**exponent)
    assert abs(phase(real, imag) - angle) < 1e-6


def test_the_phase_is_exact_on_the_axes_and_zero_in_silence():
    real, imag = np.float32([[0, 1, 0, -1, 0], [0, 0, 1, 0, -1]])
    assert np.array_equal(phase(real, imag), np.arctan2(imag, real))
