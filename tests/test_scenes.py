import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from conftest import SPEECH
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import butter, sosfilt

import binloc as api
from binloc.core.simulation.rendering import BLOCK_SAMPLES, Scene, Source, WhiteNoise, play, truth
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import angles, unit
from binloc.io.labels import read_labels
from binloc.io.scenes import read_scene

RATE = 16000
SEED = np.random.SeedSequence(0)
ROOM = Room(rt60_s=0.2)
HEADER = "sound,start,azimuth,elevation"
QUICK = api.RenderOptions(rate_hz=RATE)


@pytest.fixture(scope="module")
def listener(kemar):
    return Listener(kemar)


@pytest.fixture
def sheet(tmp_path):
    soundfile.write(tmp_path / "a.wav", WhiteNoise(RATE, SEED)[:], RATE)

    def write(*lines):
        (tmp_path / "party.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "party.csv"

    return write


def heard(scene, snr_db=np.inf, **how):
    return np.concatenate(list(play(scene, snr_db, SEED, **how)))


def sweep(degrees_s):
    return lambda at_s: unit(degrees_s * at_s)


def test_sources_add_up_each_at_its_time_and_level(listener):
    dry = WhiteNoise(2000, SEED)[:]
    first, second = Source(dry, unit(40)), Source(dry, unit(-90), start_s=0.5, distance_m=0.75, gain_db=-20)
    both = heard(Scene(listener, [first, second], ROOM))
    expected = np.zeros_like(both)
    for source, start, gain in ((first, 0, 1), (second, 8000, 0.2)):
        for ear, ir in enumerate(listener.brir(ROOM, source.doa, source.distance_m)):
            expected[start : start + len(ir) + 1999, ear] += gain * np.convolve(dry, ir)
    assert both == pytest.approx(expected, abs=1e-6)


def test_noise_is_set_against_the_time_in_which_sources_play(listener):
    dry = WhiteNoise(RATE, SEED)
    scene = Scene(listener, [Source(dry, unit(30), start_s) for start_s in (0, 0.5, 4)])
    clean, noisy = heard(scene), heard(scene, 10)
    power = np.sum(clean**2) / (2 * 2.5 * RATE)
    assert 10 * np.log10(power / np.mean((noisy - clean) ** 2)) == pytest.approx(10, abs=0.2)


@settings(max_examples=12)
@given(st.integers(50, 9000), st.sampled_from([None, ROOM]), st.booleans())
def test_block_size_changes_nothing(listener, block_samples, room, turning):
    sources = [Source(WhiteNoise(5000, SEED), sweep(200), 0.013), Source(WhiteNoise(900, SEED), unit(9), 0.4)]
    scene = Scene(listener, sources, room, (lambda at_s: (90 * at_s, 10, 0)) if turning else None)
    assert np.abs(heard(scene, 20, block_samples=block_samples) - heard(scene, 20)).max() < 1e-6


@given(st.integers(0, 3 * BLOCK_SAMPLES), st.integers(0, 2 * BLOCK_SAMPLES))
def test_white_noise_is_the_same_however_it_is_cut(start, samples):
    noise = WhiteNoise(3 * BLOCK_SAMPLES - 5, SEED)
    assert np.array_equal(noise[start : start + samples], noise[:][start : start + samples])


def test_a_motion_that_goes_nowhere_is_a_still_source(listener):
    still = Source(WhiteNoise(3000, SEED), unit(50, 10), 0.011)
    fixed, moving = (
        heard(Scene(listener, [x], ROOM)) for x in (still, replace(still, doa=lambda _: still.doa))
    )
    assert moving[: len(fixed)] == pytest.approx(fixed, abs=1e-6)


@pytest.mark.parametrize("room", [None, ROOM])
def test_a_moving_tone_has_no_clicks(listener, room):
    tone = (0.1 * np.sin(2 * np.pi * 500 * np.arange(2 * RATE) / RATE)).astype(np.float32)
    samples = heard(Scene(listener, [Source(tone, sweep(180))], room))
    splatter = sosfilt(butter(8, 1500, "high", fs=RATE, output="sos"), samples, axis=0)[4000 : 2 * RATE]
    assert np.abs(splatter).max() < 10 ** (-70 / 20) * np.abs(samples).max()


def test_a_head_that_turns_left_hears_a_source_go_right(listener):
    dry = WhiteNoise(RATE, SEED)
    turning = Scene(listener, [Source(dry, unit(0))], pose_deg=lambda at_s: (81 * at_s, 0, 0))
    assert np.array_equal(heard(turning), heard(Scene(listener, [Source(dry, sweep(-81))])))
    # The truth stays where the source is, to within the head's spacing.
    assert max(abs(angles(span.doa)[0]) for span in truth(turning, turning.sources[0])) <= 2.5


def test_memory_does_not_grow_with_the_scene(listener):
    def peak_bytes(sources):
        scene = Scene(
            listener, [Source(WhiteNoise(70 * RATE, SEED), unit(n), 30 * n) for n in range(sources)]
        )
        tracemalloc.start()
        samples = sum(map(len, play(scene, 20, SEED)))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert samples > (40 + 30 * sources) * RATE
        return peak

    assert peak_bytes(6) < 1.2 * peak_bytes(1)


def test_the_command_writes_a_truth_that_evaluate_reads(binloc, sheet, tmp_path, sphere_model):
    path = sheet(f"{HEADER},end_azimuth", "a.wav,0.5,41,0,", f"{SPEECH},2,-60,10,60")
    done = binloc(
        "render", "kemar", "--scene", path, "--room", 0.3, "--rate", RATE, "-o", tmp_path / "party.wav"
    )
    assert done.status == 0 and "party.truth.csv" in done.stderr
    still, *moving = read_labels(tmp_path / "party.truth.csv", several=True)
    assert (still.path, still.direction, still.span_s) == ("party.wav", (40, 0), (0.5, 1.5))
    assert [x.start_s for x in moving] == [2, *(x.end_s for x in moving[:-1])]
    assert moving[-1].end_s == pytest.approx(2 + soundfile.info(SPEECH).duration, abs=1e-3)
    assert (moving[0].direction, moving[-1].direction) == ((-60, 10), (60, 10))
    for options in (None, api.LocateOptions(window_s=0.5)):
        result = api.evaluate(
            tmp_path / "party.wav", sphere_model, labels=tmp_path / "party.truth.csv", options=options
        )
        assert result.scores.lateral_error < 5 and len(result.trials) > 6


def test_rows_from_python_play_as_the_sheet_does(sheet, tmp_path):
    written = api.render_scene("kemar", sheet(f"{HEADER},gain_db", "a.wav,1,30,10,-6"), options=QUICK)
    row = api.SceneSource(soundfile.read(tmp_path / "a.wav"), 1, 30, 10, gain_db=-6)
    given_rows = api.render_scene("kemar", [row], options=QUICK)
    assert np.array_equal(written.samples, given_rows.samples) and written.labels == given_rows.labels
    with pytest.raises(api.UsageError, match="elevation_deg is 100"):
        replace(row, elevation_deg=100)


def test_a_scene_reads_as_label_sheets_do(sheet):
    plain = read_scene(sheet(f"{HEADER},gain_db,distance,end_azimuth", "a.wav,61.5,-30.5,0,-6,2.5,270"))
    typed = sheet(
        "\ufeffOur party",
        "File;Start time;Az (deg);Gain (dB);Distance (m);End azimuth;who",
        "# guests",
        "a.wav;1:01,5;\u221230,5\u00b0;-6 dB;2,5 m;+270;Anna",
    )
    assert read_scene(typed) == plain and plain[0].ends_deg.tolist() == [[-30.5, 0], [270, 0]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, "a.wav,0,0,0", "b.wav,0,0,0"], "line 3: there is no sound 'b.wav'"),
        ([HEADER, "a.wav,0,left,0", "a.wav,-1,0,0"], "line 2: the azimuth 'left'(.|\n)*line 3: the start"),
        ([HEADER, "a.wav,1,0,0", "a.wav,,0,0"], "line 3: the start"),
        ([HEADER, "a.wav,90000,0,0"], "line 2: start_s is 90000"),
        ([HEADER, "a.wav,0,12,5,0"], "line 2: has more cells"),
        ([HEADER, "party.csv,0,0,0"], "line 2: .*party.csv"),
        ([HEADER, "a.wav,0,0.52,0", "a.wav,1,1.57,0", "a.wav,2,3.14,0"], "radians"),
        ([f"{HEADER},distance", "a.wav,0,0,0,150"], "line 2: distance_m is 150"),
        ([f"{HEADER},distance (cm)", "a.wav,0,0,0,15"], "line 1: .*not in metres"),
        ([f"{HEADER},gain", "a.wav,0,0,0,0.5"], "line 1: .*gain_db"),
        ([f"{HEADER},end", "a.wav,0,0,0,0.5"], "line 1: the column 'end'"),
        ([f"{HEADER},end_azimtuh", "a.wav,0,0,0,90"], "line 1: the column 'end_azimtuh'"),
        (["sound,azimuth (clockwise)", "a.wav,90"], "line 1: .*grow to the left"),
        ([HEADER, *["a.wav,0,0,0"] * 10_001], "more than 10,000 rows"),
        (["a.wav,0,0,0"], "no header with the columns sound and azimuth"),
    ],
)
def test_a_bad_scene_names_its_line(sheet, tmp_path, lines, message):
    with pytest.raises(api.BinlocError, match=message):
        api.render_scene_file("kemar", sheet(*lines), output=tmp_path / "out.wav")
    assert not list(tmp_path.glob("out*"))


def test_a_direction_that_the_head_lacks_is_reported(sheet, caplog):
    (label,) = api.render_scene("kemar", sheet(HEADER, "a.wav,0,0,-80"), options=QUICK).labels
    assert label.elevation_deg == -40 and "line 2: is 40 degrees from" in caplog.text


def test_a_scene_never_replaces_its_inputs(sheet, tmp_path):
    path = sheet(HEADER, "a.wav,0,0,0").rename(tmp_path / "out.truth.csv")
    for output in ("a.wav", "out.wav"):
        with pytest.raises(api.UsageError, match="destroy the input"):
            api.render_scene_file("kemar", path, output=tmp_path / output)


def test_a_scene_replaces_its_own_truth_and_no_one_elses_labels(sheet, tmp_path):
    output, beside = tmp_path / "party.wav", tmp_path / "party.truth.csv"
    for azimuth in (30, 60):
        api.render_scene_file("kemar", sheet(HEADER, f"a.wav,0,{azimuth},0"), output=output, options=QUICK)
        assert [label.azimuth_deg for label in read_labels(beside)] == [azimuth]
    beside.write_text("file,azimuth\na.wav,10\n")
    with pytest.raises(api.UsageError, match="destroyed"):
        api.render_scene_file("kemar", tmp_path / "party.csv", output=output)
