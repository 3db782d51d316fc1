import io
import os
import struct
import sys
from contextlib import contextmanager, suppress
from threading import Thread

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from binloc.errors import BinlocError, UsageError
from binloc.io import audio, wav_writer
from binloc.io.audio import open_any, open_audio, read_any, read_audio
from binloc.io.wav_writer import writing_audio

RATE = 16000
PCM = np.random.default_rng(0).integers(-20000, 20000, (40000, 2)).astype("<i2")
SOUND = (PCM / 32768).astype(np.float32)


def encoded(samples=SOUND, subtype="PCM_16", format="WAV", rate=RATE, **options):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, subtype, format=format, **options)
    return buffer.getvalue()


def chunk(key, content):
    return key + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def wav(data=None, size=None, before=b"", after=b"", channels=2):
    """16-bit WAV with chunks round the samples, and any declared size."""
    data = PCM.tobytes() if data is None else data
    size = len(data) if size is None else size
    fmt = chunk(b"fmt ", struct.pack("<HHIIHH", 1, channels, RATE, 2 * channels * RATE, 2 * channels, 16))
    head = b"WAVE" + before + fmt + b"data" + struct.pack("<I", size)
    return b"RIFF" + struct.pack("<I", min(len(head) + size + len(after), 2**32 - 1)) + head + data + after


@contextmanager
def piped(content):
    reader, writer = os.pipe()

    def feed():
        with suppress(BrokenPipeError), open(writer, "wb") as pipe:
            pipe.write(content)

    (feeder := Thread(target=feed)).start()
    try:
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
        feeder.join()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="take.wav"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.fixture(params=["file", "pipe"])
def read(request, saved):
    def from_pipe(content, channels=None):
        with piped(content) as path:
            return read_audio(path, channels)[0]

    def from_file(content, channels=None):
        return read_audio(saved(content), channels)[0]

    return from_pipe if request.param == "pipe" else from_file


@pytest.mark.parametrize(
    ("format", "endian", "subtype"),
    [
        *(
            (*container, subtype)
            for container in [("WAV", "LITTLE"), ("WAV", "BIG"), ("WAVEX", "FILE"), ("RF64", "FILE")]
            for subtype in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]
        ),
        *((format, "FILE", "PCM_24") for format in ["FLAC", "AIFF", "CAF", "W64", "AU"]),
        ("WAV", "FILE", "ULAW"),
        ("OGG", "FILE", "VORBIS"),
        ("MP3", "FILE", "MPEG_LAYER_III"),
    ],
)
def test_every_format_is_read_as_libsndfile_reads_it(read, caplog, format, endian, subtype):
    content = encoded(SOUND * 0.987, subtype, format, endian=endian)
    samples = read(content)
    assert samples.dtype == np.float32 and not caplog.text
    np.testing.assert_allclose(
        samples, soundfile.read(io.BytesIO(content))[0], rtol=0, atol=5e-7 if format == "MP3" else 3e-8
    )


def test_the_description_of_a_file(saved):
    with open_any(saved(encoded(np.zeros((100, 3)), "PCM_24", rate=44100), "caf\udce9.wav")) as sound:
        assert (sound.format, sound.subtype, sound.rate_hz) == ("WAV", "PCM_24", 44100)
        assert (sound.channel_count, sound.frames, sound.would_wait(), sound.samples_read) == (
            3,
            100,
            False,
            0,
        )
        assert [block.shape for block in sound.blocks()] == [(100, 3)]
        assert sound.samples_read == 100


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFEFFC, 0x80000000, 0xFFFFFFFF])
def test_a_placeholder_length_is_no_truncation(read, caplog, size):
    np.testing.assert_array_equal(read(wav(size=size)), SOUND)
    assert not caplog.text


def test_flac_of_unknown_length_is_read_to_its_end(read, caplog):
    content = bytearray(encoded(format="FLAC"))
    content[22:26] = bytes(4)
    np.testing.assert_array_equal(read(content), SOUND)
    assert not caplog.text


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("format", ["W64", "CAF"])
def test_the_headers_that_sox_repeats_on_a_pipe_are_not_sound(read, caplog, format, subtype):
    header, content = (encoded(samples, subtype, format) for samples in (SOUND[:0], SOUND))
    np.testing.assert_array_equal(read(2 * header + content[len(header) :] + header), SOUND)
    np.testing.assert_array_equal(read(2 * header + content[len(header) :]), SOUND)
    assert not caplog.text


def test_what_follows_the_samples_of_w64_is_not_sound(read):
    content = encoded(format="W64")
    np.testing.assert_array_equal(read(content + b"list" + bytes(range(12)) + struct.pack("<q", 24)), SOUND)
    header = encoded(SOUND[:0], format="W64")
    with pytest.raises(BinlocError, match="concatenated"):
        read(2 * (2 * header + PCM.tobytes() + header))


@pytest.mark.parametrize("format", ["WAV", "W64", "CAF", "AIFF", "AU", "NIST"])
def test_concatenated_files_are_refused(read, format):
    with pytest.raises(BinlocError, match="concatenated"):
        read(2 * encoded(format=format))


def test_caf_of_unknown_length_is_read_to_its_end(read, caplog):
    content = encoded(format="CAF").replace(
        b"data" + struct.pack(">q", PCM.nbytes + 4), b"data" + b"\xff" * 8
    )
    assert b"data\xff" in content
    np.testing.assert_array_equal(read(content), SOUND)
    assert not caplog.text


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
@pytest.mark.parametrize("tag", [b"", b"ID3\4\0\0\0\0\1\2" + bytes(130)])
@pytest.mark.parametrize("loud_first", [True, False])
def test_variable_rate_mp3_of_unknown_length_is_read_whole(read, caplog, rate, tag, loud_first):
    fade = np.arange(len(SOUND))[:, None] < 8000
    content = encoded(SOUND * (fade == loud_first), None, "MP3", rate, bitrate_mode="VARIABLE")
    whole = read(content)
    # The first frame holds the length, and how much the encoder put before the sound.
    samples = read(tag + content[content.index(content[:2], content.index(b"LAME") + 36) :])
    np.testing.assert_allclose(samples[576:][: len(SOUND)], whole, atol=1e-6)
    assert not caplog.text


def in_four_bytes(words):
    content = bytearray(encoded(np.zeros(words.shape), "PCM_32")[:44] + words.astype("<u4").tobytes())
    content[34] = 24
    return bytes(content)


@pytest.mark.parametrize("mask", [0xFFFFFFFF, 0xFFFFFF])
def test_alsa_keeps_24_bits_in_the_low_three_of_four_bytes(read, mask):
    np.testing.assert_array_equal(read(in_four_bytes(PCM.astype(np.int64) << 8 & mask)), SOUND)


@pytest.mark.parametrize("before", [chunk(b"bext", b"odd"), chunk(b"bext", b"odd")[:-1]])
def test_metadata_is_not_sound(read, caplog, before):
    content = wav(before=before, after=chunk(b"LIST", b"x" * 9000)) + b"ID3" + bytes(9000)
    np.testing.assert_array_equal(read(content), SOUND)
    assert not caplog.text


@pytest.mark.parametrize("format", ["WAV", "RF64", "AIFF", "W64", "FLAC", "OGG", "MP3"])
def test_a_truncated_file_is_used_with_a_warning(read, caplog, format):
    content = encoded(subtype=None, format=format)
    whole, part = read(content), read(content[: len(content) * 3 // 4 + 1])
    assert len(whole) // 2 < len(part) < len(whole)
    np.testing.assert_array_equal(part, whole[: len(part)])
    assert caplog.text.count("is truncated") == 1


def test_sound_past_the_declared_end_is_reported(read, caplog):
    assert len(read(wav(size=4000))) == 1000
    assert "more data follows" in caplog.text


def with_sample(value, subtype="FLOAT"):
    samples = SOUND.astype(float)
    samples[36000, 1] = value
    return encoded(samples, subtype)


def with_hole(content):
    return content[:30000] + bytes(1000) + content[31000:]


REFUSED = {
    "is empty": lambda: b"",
    "not audio|no audio format": lambda: b"hello\n" * 99,
    "M4A.*ffmpeg -i": lambda: b"\0\0\0\x1cftypM4A " + bytes(99),
    "HDF5": lambda: b"\x89HDF\r\n\x1a\n" + bytes(99),
    "truncated before": lambda: wav()[:30],
    "holds no samples": lambda: wav(b"", after=chunk(b"LIST", bytes(40))),
    "is mono": lambda: wav(channels=1),
    "4 channels.*--channels": lambda: wav(channels=4),
    "0 channels": lambda: wav(channels=0),
    "2000 channels, over the limit": lambda: wav(channels=2000),
    "rate of 10 Hz": lambda: encoded(rate=10),
    "more than 1000 chunks": lambda: wav(before=chunk(b"JUNK", b"") * 1000),
    "not in the low three": lambda: in_four_bytes(PCM.astype(np.int64) << 16),
    "joined from several": lambda: encoded(subtype=None, format="MP3") * 2,
    "cannot be decoded past": lambda: with_hole(encoded(format="FLAC")),
    r"\(NaN\) in channel 2 at 2.250 s": lambda: with_sample(np.nan),
    r"not finite \(-inf\)": lambda: with_sample(-np.inf),
    r"sample of 1e\+20": lambda: with_sample(1e20),
    r"sample of 1e\+300": lambda: with_sample(1e300, "DOUBLE"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_audio_is_refused_with_its_name_and_cause(read, message):
    with pytest.raises(BinlocError, match=rf"(take\.wav|/dev/fd/\d+): .*({message})"):
        read(REFUSED[message]())


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(BinlocError, match=r"lost\.wav: .*No such file"):
        read_audio(tmp_path / "lost.wav")
    with pytest.raises(BinlocError, match="is a folder"):
        read_audio(tmp_path)


def test_channels_are_chosen_and_the_others_ignored(read):
    content = encoded(np.column_stack([SOUND[:, 1], np.full(len(SOUND), np.nan), SOUND[:, 0]]), "FLOAT")
    np.testing.assert_array_equal(read(content, (3, 1)), SOUND)
    with pytest.raises(BinlocError, match="3 channels, and channel 4"):
        read(content, (1, 4))
    for channels in [(0, 1), (1, 1)]:
        with pytest.raises(UsageError, match="two different channels"):
            read(content, channels)


def test_mono_can_be_read_whole_within_a_limit(saved, monkeypatch):
    path = saved(wav(channels=1))
    samples, rate_hz = read_any(path)
    assert (samples.shape, rate_hz) == ((80000, 1), RATE)
    monkeypatch.setattr(audio, "MAX_WHOLE_VALUES", 1000)
    with pytest.raises(BinlocError, match="held in memory"):
        read_any(path)


def test_live_sound_is_handed_on_as_it_arrives(monkeypatch):
    reader, writer = os.pipe()
    # A reader that waited for more would see the stream end, so the test cannot hang.
    os.set_blocking(reader, False)
    with open(reader) as stdin, open(writer, "wb", buffering=0) as microphone:
        monkeypatch.setattr(sys, "stdin", stdin)
        microphone.write(wav(b"", size=0x80000000))
        with open_audio("-") as sound:
            assert sound.frames is None
            blocks, data = sound.blocks(), PCM.tobytes()
            microphone.write(data[:41])
            np.testing.assert_array_equal(next(blocks), SOUND[:10])
            assert sound.would_wait()
            microphone.write(data[41:4000])
            assert not sound.would_wait()
            np.testing.assert_array_equal(next(blocks), SOUND[10:1000])


@pytest.mark.parametrize("size", [0x7FFFF000, 0xFFFFFFFF, 400])
def test_a_file_goes_on_past_what_32_bits_can_declare(saved, size):
    os.truncate(path := saved(wav(b"", size=size)), 44 + 2**32 + 400)
    with open_audio(path) as sound:
        assert sound.frames == 2**30 + 100


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    kind=st.sampled_from([("PCM_24", "WAVEX"), ("FLOAT", "WAV"), ("PCM_16", "RF64"), ("PCM_16", "FLAC")]),
    edits=st.lists(st.tuples(st.integers(0, 110), st.integers(0, 255)), max_size=3),
    length=st.none() | st.integers(0, 300),
)
def test_a_spoiled_header_gives_finite_samples_or_a_refusal(tmp_path_factory, kind, edits, length):
    content = bytearray(encoded(SOUND[:100], *kind))
    for offset, value in edits:
        content[offset] = value
    (path := tmp_path_factory.getbasetemp() / "spoiled.wav").write_bytes(content[:length])
    try:
        samples, _ = read_audio(path)
    except BinlocError as error:
        assert str(error).startswith(str(path))
    else:
        assert samples.shape[1] == 2 and np.isfinite(samples).all()


def written(path, samples=SOUND, pieces=3):
    with writing_audio(path, RATE) as writer:
        for block in np.array_split(samples, pieces):
            writer.write(block)
    return path


def test_written_audio_is_read_by_libsndfile(tmp_path):
    samples, rate_hz = soundfile.read(written(tmp_path / "out.wav", np.asfortranarray(2 * SOUND)))
    assert rate_hz == RATE
    np.testing.assert_array_equal(samples, np.float32(2 * SOUND))


def test_written_audio_is_the_same_on_standard_output_and_has_no_time_stamp(tmp_path, capsysbinary):
    content = written(tmp_path / "out.wav").read_bytes()
    written("-", pieces=1)
    assert capsysbinary.readouterr().out == content and b"PEAK" not in content


def test_a_large_output_becomes_rf64(tmp_path, monkeypatch):
    monkeypatch.setattr(wav_writer, "MAX_RIFF_BYTES", 1000)
    path = written(tmp_path / "out.wav")
    assert soundfile.info(path).format == "RF64"
    np.testing.assert_array_equal(soundfile.read(path)[0], SOUND)
    np.testing.assert_array_equal(read_audio(path)[0], SOUND)
