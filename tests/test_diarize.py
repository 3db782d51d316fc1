import csv
import io
import logging
import os
import pty
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import binloc as api
from binloc.core.diarization import evidence, presence
from binloc.core.simulation import rendering
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import unit, wrap_deg

RATE = 16000
SPEECH = soundfile.read(Path(__file__).parents[1] / "data/speech.flac", dtype="float32")[0][3000:-3000]
# Azimuth, start and end. The second and third overlap, and the last is the first's mirror image.
TURNS = [(40, 0.5, 3.5), (-60, 4.5, 7.5), (40, 6.0, 9.5), (140, 10.5, 13.0), (-60, 14.0, 16.0)]


def voice(azimuth, start_s, end_s):
    """The one reading, at a pitch that goes with the seat."""
    dry = soxr.resample(np.roll(SPEECH, round(-9000 * start_s)), 1 + azimuth % 7 / 20, 1)
    return rendering.Source(np.resize(dry, round((end_s - start_s) * RATE)), unit(azimuth), start_s)


def burst(azimuth, start_s, seconds, decay_s=np.inf, gain_db=0):
    time_s = np.arange(round(seconds * RATE)) / RATE
    dry = np.random.default_rng(1).normal(0, SPEECH.std(), len(time_s)) * np.exp(-time_s / decay_s)
    return rendering.Source(dry.astype(np.float32), unit(azimuth), start_s, gain_db=gain_db)


@pytest.fixture(scope="module")
def play(kemar):
    listener = Listener(kemar)

    def heard(sources, pose=None, rt60_s=0.4):
        scene = rendering.Scene(listener, sources, rt60_s and Room(rt60_s=rt60_s), pose)
        return np.concatenate(list(rendering.play(scene, 25, np.random.SeedSequence(0)))), RATE

    return heard


@pytest.fixture(scope="module")
def meeting(play):
    return play([voice(*turn) for turn in TURNS])


@pytest.fixture(scope="module")
def human():
    return api.load_model("human")


def assert_turns(rows, turns):
    assert len(rows) == len(turns)
    for row, (azimuth, *times) in zip(rows, turns, strict=True):
        assert [row.start_s, row.end_s] == pytest.approx(times, abs=0.5)
        assert unit(row.azimuth_deg, row.elevation_deg)[1] == pytest.approx(unit(azimuth)[1], abs=0.1)
    talkers = {(row.source, turn[0]) for row, turn in zip(rows, turns, strict=True)}
    assert sorted(number for number, _ in talkers) == list(range(1, 1 + len({turn[0] for turn in turns})))


@pytest.mark.parametrize("sources", ["auto", 3, 8])
def test_overlapping_and_mirrored_talkers_are_told_apart_on_another_head(meeting, human, sources):
    rows = api.diarize(meeting, human, sources=sources)
    if sources == 8:
        assert 3 <= len({row.source for row in rows}) <= 8
    else:
        assert_turns(rows, TURNS)


def test_too_few_sources_share_all_the_turns(meeting, human):
    rows = api.diarize(meeting, human, sources=2)
    assert {row.source for row in rows} == {1, 2}
    assert sum(row.end_s - row.start_s for row in rows) > 11


def test_separate_has_the_same_numbers_and_silent_files(meeting, human):
    result = api.separate(meeting, human)
    np.testing.assert_allclose(result.sounds.sum(axis=0), meeting[0], atol=1e-5)
    rows = api.diarize(meeting, human)
    assert {row[2:6] for row in rows} == {row[2:6] for row in result.locations}
    for row in rows[0], rows[3]:
        middle = result.sounds[:, round((row.start_s + 0.5) * RATE) : round((row.end_s - 0.5) * RATE)]
        assert np.flatnonzero(middle.any(axis=(1, 2))).tolist() == [row.source - 1]


def test_a_fan_and_a_door_are_no_talkers(play, human):
    noises = [burst(-120, 0, 17, gain_db=-20), burst(90, 3.8, 0.4, 0.05, 12), burst(90, 13.3, 0.4, 0.05, 12)]
    assert api.diarize(play(noises), human) == []
    assert_turns(api.diarize(play(noises + [voice(*turn) for turn in TURNS]), "kemar"), TURNS)


def test_sounds_that_are_no_speech_are_still_separated(play, human):
    taps = [burst(-50, start_s, 0.2, 0.03, 12) for start_s in np.arange(0.3, 6, 0.4)]
    sound = play([*taps, voice(40, 6, 12)], rt60_s=None)
    assert {row.source for row in api.diarize(sound, human)} == {1}
    found = api.separate(sound, human).locations
    assert [row.lateral_deg for row in found] == pytest.approx([40, -50], abs=10)


def melody(azimuth, seconds, seed):
    """Held notes with ten harmonics, which are voiced and have few onsets."""
    rng, time_s = np.random.default_rng(seed), np.arange(round(1.3 * RATE)) / RATE
    pitches_hz = 110 * 2 ** (rng.integers(24, size=round(seconds / 1.3)) / 12)
    notes = sum(np.sin(2 * np.pi * k * np.outer(pitches_hz, time_s)) / k for k in range(1, 11))
    return rendering.Source((SPEECH.std() * notes.ravel()).astype(np.float32), unit(azimuth), 0)


@pytest.mark.parametrize("seed", [0, 4])
def test_music_is_separated_between_its_onsets(play, seed):
    images = [play([melody(azimuth, 14, seed + n)], rt60_s=None)[0] for n, azimuth in enumerate([-45, 20])]
    images = np.array([image[: 14 * RATE] for image in images])
    result = api.separate((images.sum(axis=0), RATE), "kemar", sources=2)
    order = np.argsort([row.lateral_deg for row in result.locations])
    assert [result.locations[n].lateral_deg for n in order] == pytest.approx([-45, 20], abs=8)
    assert np.sum((result.sounds[order] - images) ** 2) < 0.1 * np.sum(images**2)


def test_loud_music_after_a_meeting_leaves_its_turns_and_silences_alone(play, meeting, human):
    sound, music = meeting[0], play([melody(0, 7, 1)])[0]
    longer = np.concatenate([sound, 5 * sound.std() / music.std() * music]) / 5
    files = api.separate((longer, RATE), human).sounds[:, : len(sound)]
    alone = api.separate((sound, RATE), human).sounds
    assert np.mean(alone == 0) > 0.3
    assert np.sum(files != 0) == pytest.approx(np.sum(alone != 0), rel=0.1)


@pytest.mark.parametrize(("gain_db", "laterals"), [(0, [50, -15]), (-20, [50])])
def test_a_steady_sound_under_a_talker_is_a_source_if_it_is_loud(play, gain_db, laterals):
    rush = np.cumsum(np.random.default_rng(2).normal(size=14 * RATE))
    rush = (rush[8:] - rush[:-8]) * (SPEECH.std() / np.sqrt(8))
    fan = rendering.Source(rush.astype(np.float32), unit(-15), 0, gain_db=gain_db)
    sound = play([voice(50, 0, 14), fan], rt60_s=0.25)
    found = api.separate((sound[0][: 13 * RATE], RATE), "kemar").locations
    assert [row.lateral_deg for row in found] == pytest.approx(laterals, abs=8)


def test_one_sentence_stays_in_a_full_sample(play, meeting, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_WINDOWS", 50)
    sound = np.concatenate([meeting[0], play([voice(-10, 1, 3)])[0], *[meeting[0]] * 6])
    rows = api.diarize((sound, RATE), "kemar")
    (rare,) = (row for row in rows if row.source == 4)
    assert abs(rare.lateral_deg + 10) < 8
    assert len(rows) == 1 + 7 * len(TURNS)


def test_seats_are_in_the_room_while_the_head_turns(play, human, caplog):
    time_s = np.arange(0, 17, 0.05)
    yaw_deg = 30 * np.sin(time_s)
    sound = play([voice(*turn) for turn in TURNS], lambda at_s: [30 * np.sin(at_s), 0, 0])
    rows = api.diarize(sound, human, pose=np.c_[time_s + 0.05, yaw_deg])
    assert_turns(rows, TURNS)
    assert all(abs(wrap_deg(row.azimuth_deg - turn[0])) < 15 for row, turn in zip(rows, TURNS, strict=True))
    assert not caplog.text
    try:
        api.diarize(sound, human, pose=np.c_[time_s, -yaw_deg])
    except api.BinlocError as error:  # Whether it is sure, or only warns, depends on the head.
        logging.getLogger().warning(error)
    assert "wrong way" in caplog.text
    with pytest.raises(api.BinlocError, match="pose log spans"):
        api.diarize(sound, human, pose=np.c_[time_s, yaw_deg][:200])
    assert rows[0].lateral_deg == pytest.approx(40 - 30 * np.sin(2), abs=8)


def test_a_talker_who_walks_is_one(play, human):
    walker = replace(voice(0, 0.5, 20.5), doa=lambda at_s: unit(-35 + 3.5 * at_s))
    rows = api.diarize(play([walker], rt60_s=None), human)
    assert {row.source for row in rows} == {1}
    assert rows[0].radius_deg > 25


def test_a_bare_pair_says_that_it_cannot_tell_a_mirror_image():
    dry = np.resize(SPEECH, 12 * RATE)
    noise = np.random.default_rng(0).normal(0, 1e-3, (len(dry), 2))
    sound = np.c_[dry, np.roll(dry, 3)] + noise, RATE
    pair = api.train(spacing_m=0.15)
    assert {row.notes for row in api.diarize(sound, pair)} == {("mirror",)}
    assert {row.notes for row in api.diarize(sound, pair, azimuth_range=(-90, 90))} == {()}


@pytest.mark.parametrize("samples", [1, 600, 9000, 11 * RATE])
@pytest.mark.parametrize("level", [0, 0.1])
def test_noise_and_silence_have_no_turns(human, samples, level):
    assert api.diarize((np.random.default_rng(0).normal(0, level, (samples, 2)), RATE), human) == []


def test_files_features_and_pipes_agree(binloc, tmp_path, meeting):
    folder = tmp_path / "in"
    folder.mkdir()
    soundfile.write(folder / "a.wav", *meeting)
    soundfile.write(folder / "quiet.wav", np.zeros((RATE, 2)), RATE)
    api.extract(folder / "a.wav", folder / "b.h5")
    done = binloc(
        "diarize", "-", "in", "-m", "kemar", "-j", 2, cwd=tmp_path, stdin=(folder / "a.wav").read_bytes()
    )
    assert done.status == 0, done.stderr
    rows = list(csv.DictReader(io.StringIO(done.stdout.decode())))
    assert [row["file"] for row in rows[:: len(TURNS)]] == ["-", "in/a.wav", "in/b.h5"]
    turns = [(row["start"], row["end"], row["source"]) for row in rows]
    assert turns == 3 * turns[: len(TURNS)]


def test_a_terminal_shows_progress_and_a_textgrid_lasts_as_long_as_the_sound(binloc, tmp_path, meeting):
    soundfile.write(tmp_path / "a.wav", np.pad(meeting[0], [(0, 20 * RATE - len(meeting[0])), (0, 0)]), RATE)
    screen, terminal = pty.openpty()
    done = binloc("diarize", "a.wav", "-m", "kemar", "-o", "a.TextGrid", cwd=tmp_path, stderr=terminal)
    shown = os.read(screen, 4096).decode()
    for descriptor in screen, terminal:
        os.close(descriptor)
    assert done.status == 0
    assert "#] reading 0:20 of 0:20" in shown
    assert "xmax = 20" in (tmp_path / "a.TextGrid").read_text()


def test_a_fault_of_the_channels_is_named(meeting, human, caplog):
    assert api.diarize((meeting[0] * [1, 0], RATE), human) == []
    assert "no direction" in caplog.text


@pytest.mark.parametrize("sources", [0, 9, "many", 2.5])
def test_an_impossible_count_is_refused(human, sources):
    with pytest.raises(api.UsageError, match="from 1 to 8"):
        api.Diarizer(human, sources=sources)


@given(arrays(float, st.tuples(st.just(2), st.integers(1, 70)), elements=st.floats(-9, 9)))
def test_doubling_gives_the_plain_recursion(heard):
    expected = np.full_like(heard, -presence.SWITCH_NATS)
    for t in range(1, heard.shape[1]):
        expected[:, t] = np.clip(
            expected[:, t - 1] + heard[:, t - 1], -presence.SWITCH_NATS, presence.SWITCH_NATS
        )
    np.testing.assert_allclose(presence._carried(heard), expected, atol=1e-9)


@given(st.integers(0, 1000), st.permutations(range(4)))
def test_the_order_of_the_seats_does_not_matter(seed, order):
    nats = np.random.default_rng(seed).normal(0, 20, (2, 4, 30))
    np.testing.assert_allclose(
        presence.in_turn_nats(nats[:, order]), presence.in_turn_nats(nats)[order], atol=1e-6
    )
