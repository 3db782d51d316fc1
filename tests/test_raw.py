import pickle

import numpy as np
import pytest
import soundfile

from binloc import BinlocError, Raw, UsageError, info, locate
from binloc.batch.inputs import listing
from binloc.io.audio import read_audio
from binloc.io.raw import FORMATS

SUBTYPES = {
    "u8": "PCM_U8",
    "s16": "PCM_16",
    "s24": "PCM_24",
    "s32": "PCM_32",
    "f32": "FLOAT",
    "f64": "DOUBLE",
}


@pytest.fixture(scope="module")
def takes(scene, tmp_path_factory):
    """A folder of headerless takes, with a WAV of one of them beside it."""
    folder = tmp_path_factory.mktemp("raw")
    (folder / "takes").mkdir()
    for azimuth in range(-90, 91, 15):
        samples = np.round(scene(azimuth, seconds=1) * 32767).astype("<i2")
        samples.tofile(folder / "takes" / f"az{azimuth}.raw")
    soundfile.write(folder / "az90.wav", samples, 16000)
    return folder


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_read_as_libsndfile_reads_it(name, tmp_path):
    how = {"subtype": SUBTYPES[name[:3]], "endian": "BIG" if name.endswith("be") else "LITTLE"}
    soundfile.write(
        path := tmp_path / "a.raw", np.random.default_rng(0).uniform(-1, 1, (500, 3)), 8000, **how
    )
    expected, _ = soundfile.read(path, samplerate=8000, channels=3, **how)
    samples, rate_hz = read_audio(pickle.loads(pickle.dumps(Raw(path, 8000, name, 3))), (3, 1))
    assert rate_hz == 8000
    assert samples == pytest.approx(expected[:, [2, 0]], abs=1e-6)


def test_a_pipe_gives_the_rows_of_the_wav(binloc, takes, arc_model):
    options = "-m", arc_model, "--window", 0.25
    piped = binloc("locate", "-", *options, "--raw", 16000, stdin=(takes / "takes/az90.raw").read_bytes())
    assert piped.stdout == binloc("locate", "-", *options, stdin=(takes / "az90.wav").read_bytes()).stdout
    assert piped.stdout.count(b"\n") == 5


def test_a_header_wins(takes, arc_model):
    assert locate(Raw(takes / "az90.wav", 44100, "f32be", 6), arc_model) == locate(
        takes / "az90.wav", arc_model
    )


def test_folders_and_lists_hand_the_format_on(takes, tmp_path):
    (tmp_path / "list").write_text(str(takes / "takes"))
    paths = listing([], Raw(tmp_path / "list", 16000)).paths
    assert [info(path)["duration_s"] for path in paths] == [1] * 13


@pytest.mark.parametrize(
    "line",
    [
        "extract takes -o features -j 2",
        "train takes --pattern az{azimuth} --components 4 -o arc.h5",
        "evaluate takes --pattern az{azimuth} -m MODEL",
        "separate takes/az30.raw -m MODEL -o parts",
        "plot cues takes/az30.raw -o cues.png",
    ],
    ids=lambda line: line.split()[0],
)
def test_every_command_reads_them(binloc, takes, arc_model, line):
    done = binloc(*(arc_model if x == "MODEL" else x for x in line.split()), "--raw", 16000, cwd=takes)
    assert done.status == 0, done.stderr


@pytest.mark.parametrize("name", ["a.raw", "a.bin", ""])
@pytest.mark.parametrize("first", [-1, 0])
def test_without_a_format_the_error_names_the_option(name, first, tmp_path):
    samples = np.r_[first, np.random.default_rng(0).integers(-3, 4, 9999)].astype("<i2")
    samples.tofile(tmp_path / (name or "a.pcm"))
    with pytest.raises(BinlocError, match="--raw"):
        read_audio(listing(tmp_path / name).paths[0])


def test_a_split_sample_is_a_warning(tmp_path, caplog):
    (tmp_path / "a.raw").write_bytes(bytes(402))
    assert len(read_audio(Raw(tmp_path / "a.raw", 8000))[0]) == 100
    assert "middle of a sample" in caplog.text


@pytest.mark.parametrize("layout", [(0,), (8000.5,), (8000, "S16_LE"), (8000, "s16le", 0)])
def test_impossible_formats_are_refused(layout):
    with pytest.raises(UsageError):
        Raw("-", *layout)
