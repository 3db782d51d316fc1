import csv
import io
import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import RATE, error_deg, noise_through, through

import binloc as api
from binloc.core.simulation.room import Listener
from binloc.core.space.directions import unit
from binloc.core.space.spacing import nearest


@pytest.fixture(scope="module")
def on_arc(arc_model):
    return lambda samples, **options: api.locate((samples, RATE), arc_model, **options)


@pytest.fixture(scope="module")
def on_sphere(sphere_model):
    localizer = api.Localizer(sphere_model, api.LocateOptions(modes=True))
    return lambda samples: localizer.locate((samples, RATE))[0]


@pytest.fixture(scope="module")
def diffuse(kemar):
    filters = Listener(kemar).diffuse_filters

    def make(seconds, seed=0):
        return sum(noise_through(filters[:, n], seed + n, seconds) for n in (0, 1))

    return make


def table(output):
    return list(csv.DictReader(io.StringIO(output.decode())))


def save(path, samples):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, samples, RATE, "FLOAT")
    return path


@pytest.mark.parametrize("azimuth", [-75, -35, -5, 15, 55])
@pytest.mark.parametrize(("snr_db", "within"), [(30, 1.5), (0, 4)])
def test_speech_between_the_trained_directions(on_arc, scene, azimuth, snr_db, within):
    (row,) = on_arc(scene(azimuth, snr_db=snr_db))
    assert error_deg(row, azimuth) < min(within, row.radius_deg)
    assert (row.elevation_deg, row.notes) == (0, ())
    assert row.lateral_deg == pytest.approx(row.azimuth_deg)


def test_speech_all_round(on_sphere, scene):
    directions = (35, 10), (-125, -20), (170, 0), (-170, 20), (100, 60), (-60, 80), (90, 0)
    rows = [on_sphere(scene(*direction)) for direction in directions]
    errors = [error_deg(row, *direction) for row, direction in zip(rows, directions, strict=True)]
    assert np.mean(errors) < 4 and errors[0] < 10 and max(errors[1:]) < 8
    assert all(error < row.radius_deg for error, row in zip(errors, rows, strict=True))


def test_the_median_plane_of_a_symmetric_head_has_a_wide_radius(on_sphere, scene):
    row = on_sphere(scene(180))
    assert abs(row.lateral_deg) < 1
    assert row.radius_deg > 60
    assert len(row.modes) > 1
    for elevation in (0, 20, 80):
        clean = on_sphere(scene(0, elevation, snr_db=45))
        assert (round(clean.azimuth_deg), clean.notes) == (0, ())
        assert clean.radius_deg > 120


def test_swapping_the_ears_mirrors_the_answer(on_arc, scene):
    sound = scene(25)
    assert on_arc(sound, channels=(2, 1))[0].azimuth_deg == pytest.approx(
        -on_arc(sound)[0].azimuth_deg, abs=0.2
    )


@settings(max_examples=10)
@given(gain_db=st.floats(-100, 20), offset=st.floats(-0.3, 0.3))
def test_gain_and_offset_change_only_the_level(on_arc, scene, gain_db, offset):
    sound = scene(45)
    (plain,), (changed,) = (
        on_arc(sound),
        on_arc((sound + np.float32(offset)) * np.float32(10 ** (gain_db / 20))),
    )
    assert changed.azimuth_deg == pytest.approx(plain.azimuth_deg, abs=0.1)
    assert changed.level_db == pytest.approx(plain.level_db + gain_db, abs=0.1)
    assert plain.level_db == pytest.approx(10 * np.log10(np.mean(sound**2)), abs=0.5)


@pytest.mark.parametrize("seconds", [0.01, 0.3, 1, 10])
def test_nothing_has_a_direction_in_silence_hiss_or_diffuse_noise(on_arc, on_sphere, diffuse, seconds):
    hiss = np.random.default_rng(0).normal(0, 0.01, (round(seconds * RATE), 2))
    for sound in (0 * hiss, hiss, diffuse(seconds)):
        for row in (
            *on_arc(sound),
            on_sphere(sound),
            *on_arc(sound, sources="auto"),
            *on_arc(sound, sources=2),
        ):
            assert (row.source, row.azimuth_deg, row.notes, row.end_s) == (None, None, (), seconds)


def test_a_few_words_in_long_noise_are_found(on_arc, scene, diffuse):
    sound = diffuse(120)
    sound[50 * RATE :][: RATE // 2] += scene(-45, seconds=0.5, start=0.3)
    assert error_deg(on_arc(sound)[0], -45) < 3


def test_a_steady_tone_is_a_source_with_a_wide_radius(on_arc, kemar, diffuse):
    tone = through(0.2 * np.sin(np.arange(2 * RATE) * 0.25), kemar.ir[nearest(kemar.doa, unit(40))])[RATE:]
    (row,) = on_arc(tone + 0.02 * diffuse(1))
    assert error_deg(row, 40) < row.radius_deg
    assert row.radius_deg > 20


@pytest.mark.parametrize(
    ("spoil", "word"),
    [
        (lambda sound: sound[:, [0, 0]], "same sound"),
        (lambda sound: sound[:, [0, 0]] * [1, 0.5], "same sound"),
        (lambda sound: sound * [1, 0], "right channel is dead"),
        (
            lambda sound: sound * [0, 1] + np.random.default_rng(0).normal(0, 1e-3, sound.shape),
            "left channel is dead",
        ),
        (lambda sound: sound * [1, -1], "inverted"),
    ],
)
def test_bad_wiring_gives_no_direction_and_says_why(on_arc, scene, caplog, spoil, word):
    rows = on_arc(spoil(scene(25)), window_s=0.75)
    assert [(row.azimuth_deg, row.notes) for row in rows] == [(None, ("channels",))] * 2
    assert caplog.text.count(word) == 1


def test_a_background_is_no_source_and_hides_none(on_arc, scene, kemar):
    def fan(seed, seconds=1.5):
        return noise_through(kemar.ir[nearest(kemar.doa, unit(-60))], seed, seconds) + np.random.default_rng(
            seed
        ).normal(0, 0.003, (round(seconds * RATE), 2))

    background = fan(0, 5), RATE
    assert error_deg(on_arc(fan(1))[0], -60) < 2
    assert on_arc(fan(1), background=background)[0].source is None
    hiss = np.random.default_rng(0).normal(0, 1e-4, (RATE, 2))
    assert on_arc(hiss, background=background)[0].source is None
    talker = scene(25)
    drowned = fan(2) + 0.3 * talker * fan(2).std() / talker.std()
    assert error_deg(on_arc(drowned, background=background)[0], 25) < 4


def test_ranges_narrow_the_prior_and_note_a_source_beyond_them(sphere_model, scene):
    def locate(azimuth, **ranges):
        return api.locate((scene(azimuth), RATE), sphere_model, **ranges)[0]

    behind = locate(180, azimuth_range=(120, -120), elevation_range=(0, 0))
    assert error_deg(behind, 180) < 2
    assert behind.radius_deg < 10
    beyond = locate(70, azimuth_range=(-30, 30))
    assert abs(beyond.azimuth_deg) <= 30
    assert locate(30, azimuth_range=(30, 30)).azimuth_deg == pytest.approx(30)
    assert "outside" in beyond.notes
    assert error_deg(beyond, 70) <= beyond.radius_deg + 3


def test_the_built_in_model_knows_left_from_right_and_admits_the_rest(scene):
    (row,) = api.locate((scene(-50), RATE), "kemar")
    assert row.lateral_deg == pytest.approx(-50, abs=4)
    assert row.radius_deg > 20


@pytest.mark.parametrize(
    "options",
    [
        {"track": True},
        {"step_s": 1},
        {"window_s": 0},
        {"window_s": float("nan")},
        {"window_s": 1, "step_s": 0},
        {"window_s": 1, "hold_s": 1},
        {"sources": 0},
        {"elevation_range": (30, -30)},
        {"azimuth_range": (120, 170)},
    ],
)
def test_options_that_cannot_work_are_refused(on_arc, scene, options):
    with pytest.raises(api.UsageError):
        on_arc(scene(0), **options)


def test_the_table_its_json_and_the_posterior_file_agree(binloc, arc_model, scene, tmp_path):
    save(
        tmp_path / "=a.wav",
        np.concatenate([scene(35, seconds=0.9), np.zeros((19200, 2)), scene(-15, seconds=0.9)]),
    )
    command = "locate", "=a.wav", "-m", arc_model, "--window", 1
    rows = table(binloc(*command, "--posterior", "maps.h5", cwd=tmp_path).stdout)
    assert list(rows[0]) == [
        "file",
        "start",
        "end",
        "source",
        "azimuth",
        "elevation",
        "radius",
        "lateral",
        "level",
        "note",
    ]
    assert [(row["file"], row["start"], row["source"]) for row in rows] == [
        ("./=a.wav", "0.000", "1"),
        ("./=a.wav", "1.000", ""),
        ("./=a.wav", "2.000", "1"),
    ]
    lines = [
        json.loads(line) for line in binloc(*command, "--format", "jsonl", cwd=tmp_path).stdout.splitlines()
    ]
    assert [line["azimuth"] for line in lines] == [float(rows[0]["azimuth"]), None, float(rows[2]["azimuth"])]
    assert lines[0]["modes"][0]["azimuth"] == lines[0]["azimuth"]
    with h5py.File(tmp_path / "maps.h5") as file:
        assert file["start_s"][:].tolist() == [0, 2]
        assert file["azimuth_deg"][:][file["probability"][:, 0].argmax(axis=1)] == pytest.approx(
            [35, -15], abs=1
        )


def test_files_give_the_same_rows_alone_together_in_parallel_and_as_features(
    binloc, sphere_model, scene, tmp_path
):
    for number in range(5):
        save(tmp_path / "in" / f"{number}.wav", scene(70 * number - 150, 20, start=number, snr_db=10))
    serial, parallel = (
        binloc("locate", "in", "-m", sphere_model, "-j", n, cwd=tmp_path).stdout for n in (1, 2)
    )
    assert serial == parallel
    assert table(binloc("locate", "in/3.wav", "-m", sphere_model, cwd=tmp_path).stdout) == [table(serial)[3]]
    api.extract(tmp_path / "in/3.wav", tmp_path / "3.h5")
    assert api.locate(tmp_path / "3.h5", sphere_model)[0].azimuth_deg == pytest.approx(
        float(table(serial)[3]["azimuth"]), abs=0.1
    )


def test_runs_in_parallel_share_one_model(arc_model, scene, tmp_path):
    command = [sys.executable, "-m", "binloc", "locate", save(tmp_path / "a.wav", scene(15)), "-m", arc_model]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    outputs = {run.communicate()[0] for run in runs}
    assert [run.returncode for run in runs] == [0] * 4
    assert len(outputs) == 1


def test_a_failed_input_leaves_a_partial_table_until_it_is_mended(binloc, arc_model, scene, tmp_path):
    save(tmp_path / "in/good.wav", scene(15))
    (tmp_path / "in/bad.wav").write_bytes(b"RIFF")
    (tmp_path / "all.csv").touch()
    command = "locate", "in", "-m", arc_model, "-o", "all.csv"
    done = binloc(*command, cwd=tmp_path)
    assert done.status == 1
    assert "bad.wav" in done.stderr
    assert (tmp_path / "all.csv").read_text() == ""
    assert len(table((tmp_path / "all.csv.partial").read_bytes())) == 1
    (tmp_path / "in/bad.wav").unlink()
    assert binloc(*command, cwd=tmp_path).status == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.csv", "in"]
    assert len(table((tmp_path / "all.csv").read_bytes())) == 1


@pytest.mark.parametrize("option", ["-o", "--posterior"])
def test_no_output_replaces_an_input(binloc, arc_model, scene, tmp_path, option):
    sound = save(tmp_path / "a.wav", scene(15))
    for victim in (sound, arc_model):
        before = victim.read_bytes()
        assert binloc("locate", sound, "-m", arc_model, option, victim).status == 2
        assert victim.read_bytes() == before


def test_features_with_other_settings_are_refused(arc_model, scene, tmp_path):
    api.extract(
        save(tmp_path / "a.wav", scene(15)), tmp_path / "a.h5", settings=api.Settings(16000, 1024, 512)
    )
    with pytest.raises(api.BinlocError, match="--frame 512"):
        api.locate(tmp_path / "a.h5", arc_model)
