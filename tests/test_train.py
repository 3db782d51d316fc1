import logging
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import rigs
import soundfile
from rigs import RATE, error_deg, noise_through, through, train_on
from scipy.signal import chirp

import binloc as api
from binloc.core.features import cues
from binloc.core.simulation.pair import spaced_pair
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import angles, unit
from binloc.core.space.spacing import nearest, spaced, within
from binloc.core.training.pipeline import MirroredLabels
from binloc.core.training.takes import from_segments
from binloc.steps.hints import doubts

AZIMUTHS = list(range(-90, 91, 15))


@pytest.fixture(scope="module")
def response(kemar):
    return lambda azimuth, elevation=0: kemar.ir[nearest(kemar.doa, unit(azimuth, elevation))]


@pytest.fixture(scope="module")
def clean_takes(response, tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")
    for number, azimuth in enumerate(AZIMUTHS):
        hiss = np.random.default_rng(99).normal(0, 1e-4, (RATE // 2, 2))
        soundfile.write(
            folder / f"az{azimuth}.wav", noise_through(response(azimuth), number, 0.5) + hiss, RATE
        )
    return folder


@pytest.fixture
def takes(clean_takes, tmp_path):
    return Path(shutil.copytree(clean_takes, tmp_path / "takes"))


def by_name(folder, **options):
    return api.train(folder, pattern="az{azimuth}", **options)


def rewrite(folder, change):
    for path in folder.iterdir():
        soundfile.write(path, change(soundfile.read(path)[0]), RATE)


def worst_error(model, scene, azimuths=(-55, -20, 10, 40)):
    return max(error_deg(api.locate((scene(azimuth), RATE), model)[0], azimuth) for azimuth in azimuths)


def test_the_command_trains_from_audio_or_features_to_the_same_bytes_whatever_the_jobs(binloc, takes, scene):
    command = "train", "--pattern", "az{azimuth}", "-o"
    done = binloc(*command, "1.h5", "takes", "-j", 1, cwd=takes.parent)
    assert done.status == 0
    for phrase in (
        "azimuth -90 to 90",
        "largest gap 15",
        "cross-validated",
        "behind will be reported in front",
    ):
        assert phrase in done.stderr
    binloc(*command, "2.h5", "takes", "-j", 2, cwd=takes.parent)
    assert (takes.parent / "1.h5").read_bytes() == (takes.parent / "2.h5").read_bytes()
    assert str(takes.parent).encode() not in (takes.parent / "1.h5").read_bytes()
    binloc("extract", "takes", "-o", "features", cwd=takes.parent)
    assert worst_error(by_name(takes.parent / "features"), scene) < 1.5
    assert binloc(*command, "takes/az0.wav", "takes", cwd=takes.parent).status == 2


@pytest.mark.parametrize(
    ("method", "components", "limit"), [("classic", "auto", 13), ("classic", 1, 25), ("lookup", "auto", 11)]
)
def test_the_other_methods_train_save_and_locate(clean_takes, scene, tmp_path, method, components, limit):
    api.save_model(by_name(clean_takes, method=method, components=components), tmp_path / "model.h5")
    assert worst_error(tmp_path / "model.h5", scene) < limit
    hiss = np.random.default_rng(0).normal(0, 0.01, (RATE, 2))
    assert api.locate((hiss, RATE), tmp_path / "model.h5")[0].source is None
    with pytest.raises(api.UsageError, match=f"{method} method cannot serve --sources"):
        api.locate((hiss, RATE), tmp_path / "model.h5", sources=2)


def test_five_directions_cover_the_gaps_between_them(response, scene):
    azimuths = [-90, -45, 0, 45, 90]
    model = train_on([noise_through(response(a)) for a in azimuths], unit(azimuths)).model
    assert worst_error(model, scene) < 3


def test_a_patch_behind_the_head_and_a_source_outside_it(kemar, scene):
    patch = kemar.select(within(kemar.doa, (140, -140), (-10, 20)))
    patch = patch.select(spaced(patch.doa, 10))
    model = train_on([noise_through(ir, seconds=0.3) for ir in patch.ir], patch.doa).model
    (inside,), (outside,) = (api.locate((scene(azimuth, 10), RATE), model) for azimuth in (-155, 115))
    assert error_deg(inside, -155, 10) < 4
    assert inside.notes == ()
    assert "outside" in outside.notes
    assert outside.lateral_deg == pytest.approx(63, abs=8)


@pytest.mark.parametrize("played", ["speech", "sweep"])
def test_takes_with_pauses_over_a_fan(response, scene, played):
    def take(azimuth, number):
        sweep = through(0.1 * chirp(np.arange(RATE) / RATE, 60, 1, 7900, "logarithmic"), response(azimuth))
        sound = sweep if played == "sweep" else scene(azimuth, seconds=2, start=number / 2)
        padded = np.pad(sound / sound.std(), ((RATE, RATE // 2), (0, 0)))
        fan = noise_through(response(-60), number, len(padded) / RATE)
        return 0.05 * (padded + 0.3 * fan / fan.std())

    trained = train_on([take(azimuth, n) for n, azimuth in enumerate(AZIMUTHS)], unit(AZIMUTHS))
    assert (trained.misfits, trained.silent) == ([], [])
    assert worst_error(trained.model, scene) < 2


def test_one_long_take_is_cut_by_its_log_and_repeats_pool(clean_takes, scene, tmp_path):
    order = AZIMUTHS + AZIMUTHS[::-1]
    soundfile.write(
        tmp_path / "turn.wav",
        np.concatenate([soundfile.read(clean_takes / f"az{a}.wav")[0] for a in order]),
        RATE,
    )
    rows = [f"turn,{a},{n / 2},{n / 2 + 0.5}" for n, a in enumerate(order)]
    sheet = tmp_path / "log.csv"
    sheet.write_text("\n".join(["file,azimuth,start,end", *rows]))
    assert worst_error(api.train(tmp_path / "turn.wav", labels=sheet), scene) < 1.5
    sheet.write_text("\n".join(["file,azimuth,start,end", *rows, "turn,5,13000,13500"]))
    with pytest.raises(api.BinlocError, match=r"lasts 13\.00 s, but line 28"):
        api.train(tmp_path / "turn.wav", labels=sheet)


def test_takes_that_contradict_their_labels_are_named_and_left_out(takes, scene, caplog):
    shutil.copy(takes / "az60.wav", takes / "az-15.wav")
    soundfile.write(takes / "az30.wav", np.zeros((RATE, 2)), RATE)
    model = by_name(takes)
    warnings = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert len(warnings) == 2
    assert "az30.wav: holds no directional sound" in warnings[0]
    assert "az-15.wav: is labelled azimuth -15, elevation 0, but sounds like azimuth 60" in warnings[1]
    assert worst_error(model, scene) < 2


def test_rough_responses_from_under_the_body_are_kept_and_a_wrong_label_is_not(kemar, caplog):
    head, rng = kemar.select(spaced(kemar.doa, 15)), np.random.default_rng(0)
    ir, (azimuth, elevation) = head.ir.copy(), angles(head.doa)
    for n in rng.choice(np.flatnonzero((elevation < -25) & (abs(azimuth) > 60)), 5, replace=False):
        for ear in (0, 1):
            ir[n, ear] += sum(
                rng.uniform(-0.6, 0.6) * np.roll(head.ir[n, ear], lag) for lag in rng.integers(5, 30, 3)
            )
    wrong = nearest(head.doa, unit(45, 30))
    ir[wrong] = head.ir[nearest(head.doa, unit(-100, 0))]
    model = api.train((ir, np.column_stack([azimuth, elevation]), RATE), components=100)
    assert len(model.directions) == len(ir) - 1
    assert f"measurement {wrong + 1}: is labelled" in caplog.text


def test_mirrored_labels_are_refused_and_either_remedy_works(takes, scene, tmp_path, caplog):
    rewrite(takes, lambda sound: sound[:, ::-1])
    with pytest.raises(api.BinlocError, match=r"mirror.*Tap the left.*--channels 2,1.*--clockwise"):
        by_name(takes)
    assert worst_error(by_name(takes, clockwise=True), scene) < 1.5

    api.save_model(by_name(takes, channels=(2, 1)), tmp_path / "swapped.h5")
    with caplog.at_level(logging.INFO):
        assert worst_error(tmp_path / "swapped.h5", lambda azimuth: scene(azimuth)[:, ::-1]) < 1.5
    assert "using --channels 2,1" in caplog.text
    api.extract(takes / "az15.wav", tmp_path / "plain.h5")
    with pytest.raises(api.BinlocError, match="no choice of channels"):
        api.locate(tmp_path / "plain.h5", tmp_path / "swapped.h5")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sound: sound[:, [0, 0]], "same sound"),
        (lambda sound: sound * [1, 0], "dead channel"),
        (lambda sound: 0 * sound, "only 0"),
    ],
)
def test_takes_from_bad_wiring_make_no_model(takes, spoil, message):
    rewrite(takes, spoil)
    with pytest.raises(api.BinlocError, match=message):
        by_name(takes)


def test_mirrored_labels_are_refused_on_a_patch_at_one_side(response):
    azimuths = np.arange(60, 121, 15)
    with pytest.raises(MirroredLabels):
        train_on([noise_through(response(a), seconds=0.3) for a in azimuths], unit(-azimuths))


def test_a_source_on_the_side_that_was_not_trained_is_outside(response, scene):
    azimuths = np.arange(0, 91, 15)
    model = train_on([noise_through(response(a), seconds=0.3) for a in azimuths], unit(azimuths)).model
    (row,) = api.locate((scene(-70), RATE), model)
    assert row.notes == ("outside",)
    assert error_deg(row, -70) < 10 < row.radius_deg


def test_a_hole_among_the_takes_is_mentioned_and_widens_the_radius(response, scene):
    directions = [(azimuth, 0) for azimuth in range(0, 360, 15)] + [(0, 60)]
    trained = train_on(
        [noise_through(response(*each), seconds=0.3) for each in directions], unit(*np.transpose(directions))
    )
    assert "hole" in doubts(trained)[0]
    in_hole = [
        (azimuth, elevation) for azimuth in (-150, -120, -90, -60, 60, 90, 120, 150) for elevation in (30, 50)
    ]
    rows = [api.locate((scene(*direction), RATE), trained.model)[0] for direction in in_hole]
    assert np.median([row.radius_deg for row in rows]) > 15
    assert (
        np.mean([row.radius_deg > error_deg(row, *each) for row, each in zip(rows, in_hole, strict=True)])
        > 0.8
    )


def test_an_inverted_channel_and_shifted_labels_are_doubted(response):
    clips = [noise_through(response(a), seconds=0.3) for a in AZIMUTHS]
    assert doubts(train_on(clips, unit(AZIMUTHS))) == []
    assert "inverted" in doubts(train_on([clip * [1, -1] for clip in clips], unit(AZIMUTHS)))[0]
    assert re.search("1[3-7] degrees to the left", doubts(train_on(clips[1:], unit(AZIMUTHS[:-1])))[0])


def test_a_piece_of_fan_alone_is_background_to_a_piece_of_steady_source(response):
    fan, source = 0.3 * noise_through(response(-60), 1, 3), noise_through(response(15), 2, 2)
    pieces = [rigs.spectra(fan[:RATE]), rigs.spectra(fan[RATE:] + source)]
    found, clean = (from_segments(each, rigs.SETTINGS).stats for each in (pieces, [rigs.spectra(source)]))
    axes = (cues.rescale(cues.STOKES[1:] @ each.weighted[:, 2:238]) for each in (found, clean))
    assert cues.agreement(*axes).mean() > 0.98


def test_shuffled_labels_make_no_model(response):
    shuffled = np.random.default_rng(3).permutation(AZIMUTHS)
    with pytest.raises(api.BinlocError, match="chance"):
        train_on([noise_through(response(a), seconds=0.3) for a in shuffled], unit(AZIMUTHS))


def test_an_unreadable_take_makes_no_model(takes):
    (takes / "az15.wav").write_text("hello")
    with pytest.raises(api.BinlocError, match=r"(?s)az15\.wav.*no model was made"):
        by_name(takes)


def test_impulse_responses_need_their_option(response, scene, tmp_path):
    for azimuth in AZIMUTHS:
        soundfile.write(
            tmp_path / f"az{azimuth}.wav", np.pad(response(azimuth).T, ((0, 4000), (0, 0))), RATE, "FLOAT"
        )
    with pytest.raises(api.BinlocError, match="--impulse-responses"):
        by_name(tmp_path)
    assert worst_error(by_name(tmp_path, impulse_responses=True), scene) < 1.5


def test_responses_without_their_time_difference_are_refused(response, tmp_path):
    for azimuth in AZIMUTHS:
        zero_phase = np.fft.fftshift(np.fft.irfft(np.abs(np.fft.rfft(response(azimuth), 256))), axes=1)
        soundfile.write(tmp_path / f"az{azimuth}.wav", zero_phase.T, RATE, "FLOAT")
    with pytest.raises(api.BinlocError, match="time difference"):
        by_name(tmp_path, impulse_responses=True)


def test_a_sofa_head_at_another_rate(kemar, scene):
    model = api.train("kemar", components=150, settings=api.Settings(24000, 768, 384))
    assert len(model.directions) == len(kemar.doa)
    assert error_deg(api.locate((scene(-120, 30), RATE), model)[0], -120, 30) < 6


@pytest.mark.parametrize("metres", [0.1, 1.0])
def test_a_spaced_pair_keeps_front_and_back_even_when_trained_in_a_room(metres, scene):
    pair, doa = rigs.spaced_pair(metres), unit(np.arange(-180, 180, 30))
    trained = train_on([noise_through(rigs.in_room(pair, each), n) for n, each in enumerate(doa)], doa)
    assert not trained.is_head
    for azimuth in (-140, 20):
        sound = through(scene(0)[:, 0], rigs.in_room(pair, unit(azimuth)))
        (row,) = api.locate((sound, RATE), trained.model, modes=True)
        front = float(angles(unit(azimuth) * [np.sign(unit(azimuth)[0]), 1, 1])[0])
        assert error_deg(row, front) < 3
        assert min(mode.weight for mode in row.modes[:2]) > 0.35
        assert row.radius_deg > 90


def test_a_room_seldom_makes_a_bare_pair_pass_for_a_head():
    doa, heads = unit(np.arange(-90, 91, 15)), 0
    for seed, metres in enumerate([0.05, 0.1, 0.15, 0.2, 0.3, 0.5]):
        listener, room = Listener(spaced_pair(metres, RATE)), Room.drawn(np.random.default_rng(seed), 0.4)
        clips = [noise_through(listener.brir(room, each, 1.2), n, 0.5) for n, each in enumerate(doa)]
        heads += train_on(clips, doa, components=4).is_head
    assert heads <= 1


@pytest.mark.parametrize("metres", [0.08, 1.0])
def test_a_spacing_alone_gives_a_model(metres, scene, binloc, tmp_path):
    binloc("train", "--spacing", metres, "--channels", "2,1", "-o", tmp_path / "pair.h5")
    for azimuth in (-45, 20, 70):
        sound = through(scene(0)[:, 0], rigs.in_room(rigs.spaced_pair(metres), unit(azimuth)))
        (row,) = api.locate((sound[:, ::-1], RATE), tmp_path / "pair.h5")
        assert row.lateral_deg == pytest.approx(azimuth, abs=4)
        assert row.radius_deg > 0.8 * (180 - 2 * abs(azimuth))


@pytest.mark.parametrize("noise", [1e-4, 0.3])
def test_a_bare_pair_answers_with_the_front_of_the_cone(scene, noise):
    localizer, rng = api.Localizer(api.train(spacing_m=0.12)), np.random.default_rng(0)
    dry = scene(0)[:, 0]
    for lag in (-4, -3, -2, -1, 1, 2, 3, 4):
        sound = np.c_[dry, np.roll(dry, lag)] + rng.normal(0, noise * dry.std(), (len(dry), 2))
        (row,) = localizer.locate((sound, RATE))
        azimuth = np.degrees(np.arcsin(lag / RATE * 343 / 0.12))
        assert error_deg(row, azimuth) < 15
        assert row.radius_deg > 0.8 * (180 - 2 * abs(azimuth))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"spacing_m": 8}, "in metres"),
        ({"spacing_m": float("nan")}, "in metres"),
        ({"spacing_m": 0.1, "inputs": "kemar"}, "either"),
        ({"spacing_m": 0.1, "labels": "labels.csv"}, "either"),
        ({}, "either"),
    ],
)
def test_a_spacing_is_checked(given, cause):
    with pytest.raises(api.UsageError, match=cause):
        api.train(**given)


def test_a_coincident_pair_locates_by_level(scene):
    doa = unit(np.arange(-60, 61, 15))
    rooms = [rigs.in_room(rigs.crossed_cardioids, each) for each in doa]
    model = train_on([noise_through(ir, n) for n, ir in enumerate(rooms)], doa).model
    sound = through(scene(0)[:, 0], rigs.in_room(rigs.crossed_cardioids, unit(-22)))
    assert error_deg(api.locate((sound, RATE), model)[0], -22) < 4


def test_a_model_of_format_version_1_still_opens_and_answers(scene):
    model = api.load_model(Path(__file__).parent / "fixtures" / "model-v1.h5")
    assert (model.method, model.components, model.channels, model.settings) == (
        "aligned",
        12,
        (1, 2),
        api.Settings(),
    )
    assert tuple(model.region) == (-90, 90, 0, 0)
    assert worst_error(model, scene) < 2


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("head/cue_error", np.zeros(5)),
        ("head/delay_law", np.ones(5)),
        ("gllim/centres", np.full((12, 3), np.nan)),
        ("directions", None),
    ],
)
def test_a_model_that_was_tampered_with_is_refused_by_name(tmp_path, key, value):
    path = shutil.copy(Path(__file__).parent / "fixtures" / "model-v1.h5", tmp_path / "odd.h5")
    with h5py.File(path, "r+") as file:
        del file[key]
        if value is not None:
            file[key] = value
    with pytest.raises(api.BinlocError, match=r"odd\.h5"):
        api.load_model(path)
