import io
import subprocess
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import binloc as api
from binloc.core.features.stft import Settings
from binloc.errors import BinlocError
from binloc.io import hdf5
from binloc.io.audio import MAX_AMPLITUDE
from binloc.io.features import Origin, origin_of, write_features
from binloc.io.recording import from_samples, open_recording

FIXTURE = Path(__file__).parent / "fixtures/features-v1.h5"
SOUND = np.random.default_rng(0).normal(size=(200_001, 2)).astype(np.float32) @ np.float32(
    [[0.1, 0.05], [0, 0.02]]
)


def spectra_of(recording):
    return np.concatenate(list(recording.spectra()), axis=1)


def read(path, *asked):
    with open_recording(path, *asked) as recording:
        return spectra_of(recording)


def extract(source, path, settings=None, channels=None):
    api.extract(source, path, settings=settings, channels=channels)
    return path


def write(recording, path):
    def origin():
        return Origin(recording.source_rate_hz, recording.duration_s, None, None)

    write_features(path, recording.settings, recording.spectra(), origin)


def pipe_in(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.fixture
def take(tmp_path):
    soundfile.write(tmp_path / "take.wav", SOUND, 22050, "FLOAT")
    return tmp_path / "take.wav"


@pytest.fixture
def features(take):
    return extract(take, take.with_suffix(".h5"))


def test_audio_its_features_and_its_samples_give_the_same_spectra(take, features):
    with open_recording(take) as audio, open_recording(features) as stored:
        recordings = [audio, stored, from_samples(SOUND, 22050, Settings())]
        direct, restored, in_memory = map(spectra_of, recordings)
    np.testing.assert_array_equal(in_memory, direct)
    assert np.max(abs(restored - direct) / direct[:2].sum(0)) < 1e-5
    for recording in recordings:
        assert recording.duration_s == len(SOUND) / 22050
        assert (recording.source_rate_hz, recording.settings, recording.channels) == (22050, Settings(), None)


def test_format_version_1_stays_readable():
    """The fixture is 40 ms of 1 kHz: 0.5 on the left, 0.25 and half a radian later on the right."""
    with open_recording(FIXTURE) as recording:
        left, right, real, imag = spectra_of(recording)
    assert (recording.settings, recording.channels) == (Settings(8000, 64, 32), (2, 1))
    assert (recording.duration_s, recording.source_rate_hz, left.shape) == (0.04, 8000, (9, 33))
    np.testing.assert_allclose(left.sum(1), 0.5**2 / 2, rtol=1e-5)
    np.testing.assert_allclose(right.sum(1), 0.25**2 / 2, rtol=1e-5)
    np.testing.assert_allclose(np.arctan2(imag, real)[:, 8], 0.5, rtol=1e-5)


def test_new_files_have_the_documented_layout(features):
    with h5py.File(features) as file, h5py.File(FIXTURE) as fixture:
        assert set(file) == set(fixture) == {"ild_db", "ipd_rad", "level_db"}
        assert {*file.attrs, "channels"} == {*fixture.attrs, "samples_crc32"}
        assert all(data.dtype == np.float32 and data.fletcher32 for data in file.values())
        np.testing.assert_allclose(fixture["ild_db"][:, 8], 20 * np.log10(2), rtol=1e-5)
        page = (FIXTURE.parents[2] / "docs/feature-files.md").read_text()
        assert all(f"`{key}`" in page for key in [*fixture, *fixture.attrs, *file.attrs])


def test_pipes_give_the_same_bytes_and_spectra(take, features, monkeypatch, capsysbinary):
    monkeypatch.setattr("binloc.io.audio.BLOCK_VALUES", 1234)
    pipe_in(monkeypatch, take.read_bytes())
    extract("-", "-")
    content = capsysbinary.readouterr().out
    assert content == features.read_bytes()
    pipe_in(monkeypatch, content)
    np.testing.assert_array_equal(read("-"), read(features))
    pipe_in(monkeypatch, content * 2)
    with pytest.raises(BinlocError, match=r"standard input: .*concatenated"):
        read("-")


def test_features_are_used_only_as_they_were_made(take, features):
    other = Settings(8000, 256, 64)
    chosen = extract(take, take.with_name("chosen.h5"), other, (2, 1))
    assert read(chosen).shape == read(chosen, other, (2, 1)).shape == read(take, other).shape
    with pytest.raises(BinlocError, match=f"binloc extract AUDIO {Settings()} --channels 2,1 -o"):
        read(chosen, Settings())
    with pytest.raises(BinlocError, match="with --channels 2,1, and --channels 1,2 is needed"):
        read(chosen, None, (1, 2))
    with pytest.raises(BinlocError, match="no choice of channels"):
        read(features, None, (2, 1))


def test_only_sound_features_with_the_same_settings_have_an_origin(take, features):
    assert origin_of(features, Settings()) == (22050, len(SOUND) / 22050, None, zlib.crc32(SOUND.tobytes()))
    assert origin_of(FIXTURE, Settings(8000, 64, 32)) == (8000, 0.04, (2, 1), None)
    assert origin_of(features, Settings(hop_samples=128)) is None
    features.write_bytes(features.read_bytes()[:-1])
    assert not any(origin_of(path, Settings()) for path in (features, take, take.with_name("lost.h5")))


def test_a_model_is_not_a_recording(tmp_path):
    with hdf5.writing(tmp_path / "head.h5", "model"):
        pass
    with pytest.raises(BinlocError, match=r"head\.h5: is a model, not a recording"):
        read(tmp_path / "head.h5")


def test_errors_of_the_caller_are_not_blamed_on_the_file(features):
    with pytest.raises(KeyError), open_recording(features):
        raise KeyError


@pytest.mark.parametrize(
    "gains", [(0, 0), (MAX_AMPLITUDE, 0), (0, MAX_AMPLITUDE), (MAX_AMPLITUDE, MAX_AMPLITUDE)]
)
def test_the_quietest_and_loudest_audio_survives(tmp_path, gains):
    samples = np.ones((4800, 2)) * gains
    write(from_samples(samples, 48000), tmp_path / "x.h5")
    expected = spectra_of(from_samples(samples, 48000))
    np.testing.assert_allclose(read(tmp_path / "x.h5"), expected, atol=1e-5 * expected.max())


def test_sound_shorter_than_a_frame_has_no_frames(tmp_path):
    write(from_samples(SOUND[:160], 16000), tmp_path / "x.h5")
    with open_recording(tmp_path / "x.h5") as recording:
        assert list(recording.spectra()) == [] and recording.duration_s == 0.01


def test_a_late_failure_leaves_the_earlier_features(features):
    before = features.read_bytes(), sorted(features.parent.iterdir())
    with pytest.raises(BinlocError, match="NaN"):
        write(from_samples(np.vstack([SOUND, [0, np.nan]]), 16000), features)
    assert (features.read_bytes(), sorted(features.parent.iterdir())) == before


def unwritten(file):
    shape = file.pop("ild_db").shape
    file.create_dataset("ild_db", shape, "f4", chunks=True)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda file: file.attrs.pop("hop_samples"), "'hop_samples' is None"),
        (lambda file: file.attrs.update(frame_samples=7), "frame of 7 samples"),
        (lambda file: file.attrs.update(duration_s=np.nan), "'duration_s' is nan"),
        (lambda file: file.attrs.update(duration_s=1e9), r"declares 1e\+09 s"),
        (lambda file: file.attrs.update(channels=[1, 2, 3]), "not two channel numbers"),
        (lambda file: file["ipd_rad"].resize(3, axis=0), "has the shape"),
        (lambda file: file["level_db"].__setitem__((300, 3), np.nan), "not finite"),
        (lambda file: file["ild_db"].__setitem__((300, 3), 1e4), "outside"),
        (unwritten, "does not hold"),
    ],
)
def test_inconsistent_features_are_refused(features, edit, message):
    with h5py.File(features, "r+") as file:
        edit(file)
    with pytest.raises(BinlocError, match=rf"take\.h5: .*{message}"):
        read(features)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(bit=st.integers(0, 8 * FIXTURE.stat().st_size - 1))
def test_a_flipped_bit_gives_a_refusal_or_the_same_spectra(tmp_path_factory, bit):
    content = bytearray(FIXTURE.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    (path := tmp_path_factory.getbasetemp() / "flipped.h5").write_bytes(content)
    try:
        np.testing.assert_array_equal(read(path), read(FIXTURE))
    except BinlocError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize(
    ("samples", "rate_hz", "message"),
    [
        (SOUND.T, 16000, "shape"),
        (SOUND[:, 0], 16000, "two channels"),
        (SOUND[:0], 16000, "no samples"),
        (SOUND * 1j, 16000, "complex"),
        (SOUND * 1e20, 16000, "full scale"),
        (SOUND, 16, "rate of 16 Hz"),
        (SOUND, 16000.5, "whole number"),
    ],
)
def test_arrays_get_the_checks_that_files_get(samples, rate_hz, message):
    with pytest.raises(BinlocError, match=f"array: .*{message}"):
        spectra_of(from_samples(samples, rate_hz))


def test_integer_samples_are_pcm():
    pcm = (SOUND[:2000] * 32768).astype(np.int16)
    np.testing.assert_array_equal(*(spectra_of(from_samples(x, 16000)) for x in (pcm, pcm / 32768)))


def test_reading_wav_loads_no_library_that_it_does_not_need(take):
    script = (
        "import sys; from binloc.io.recording import open_recording\n"
        "with open_recording(sys.argv[1]) as recording: list(recording.spectra())\n"
        "print({'scipy', 'h5py', 'soundfile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, take], text=True) == "set()\n"
