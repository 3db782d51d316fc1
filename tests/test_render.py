import io

import numpy as np
import pytest
import soundfile
from sofa_files import RATE, pulses, write_sofa

from binloc.core.simulation import rendering
from binloc.core.simulation.responses import Responses
from binloc.core.space import spacing
from binloc.core.space.directions import angles, arc_deg, unit
from binloc.core.training.checks import responses_mirrored
from binloc.errors import BinlocError, UsageError
from binloc.io.labels import label_inputs, read_labels
from binloc.io.sofa import read_sofa
from binloc.steps.heads import read_responses
from binloc.steps.render import RenderOptions, render, render_file, render_folder

ARC = np.arange(-90, 91, 5)
CLEAN = RenderOptions(snr_db=np.inf)


@pytest.fixture
def head(tmp_path):
    return write_sofa(tmp_path / "head.sofa", ARC)


def write(path, samples, rate_hz=RATE):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, samples, rate_hz, "FLOAT")
    return path


def noise(samples, scale=0.01):
    return scale * np.random.default_rng(0).normal(size=samples)


def azimuths(labels):
    return [label.azimuth_deg for label in labels]


@pytest.mark.parametrize("samples", [10, 3 * rendering.BLOCK_SAMPLES + 1, 17 * rendering.BLOCK_SAMPLES])
def test_the_sound_is_convolved_with_the_nearest_response(head, tmp_path, samples):
    dry = noise(samples)
    result = render(head, write(tmp_path / "dry.wav", dry), azimuth_deg=31, options=CLEAN)
    expected = np.stack([np.convolve(dry, ear) for ear in pulses([30])[0]], axis=1)
    gain = np.sum(result.samples * expected) / np.sum(expected**2)
    assert (result.azimuth_deg, result.elevation_deg, result.rate_hz) == (30, 0, RATE)
    assert gain == pytest.approx(1, abs=0.1)
    assert np.abs(result.samples - gain * expected).max() < 1e-6


def test_noise_is_as_far_down_as_asked(head):
    clean, noisy = (
        render(head, azimuth_deg=60, options=o).samples for o in (CLEAN, RenderOptions(snr_db=10))
    )
    assert 10 * np.log10(np.sum(clean**2) / np.sum((noisy - clean) ** 2)) == pytest.approx(10, abs=0.3)


def test_a_symmetric_head_still_gives_two_different_channels():
    left, right = render("kemar", azimuth_deg=0).samples.T
    assert -50 < 10 * np.log10(np.sum((left - right) ** 2) / np.sum(left**2)) < -30


@pytest.mark.parametrize("snr_db", [-20, 40])
def test_loud_sound_is_turned_down_not_clipped(head, tmp_path, snr_db):
    dry = write(tmp_path / "dry.wav", np.sign(noise(RATE)))
    samples = render(head, dry, azimuth_deg=90, options=RenderOptions(snr_db=snr_db)).samples
    assert 0.4 < np.abs(samples).max() < 0.9


def test_the_seed_alone_decides_the_noise(head):
    first, again, other = (
        render(head, azimuth_deg=0, options=RenderOptions(seed=n)).samples for n in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.allclose(first, other)


def test_duration_cuts_the_sounding_part_at_any_rate(head, tmp_path):
    tone = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(22050) / 22050)
    dry = write(tmp_path / "dry.wav", np.pad(tone, 50000), 22050)
    result = render(head, dry, azimuth_deg=0, options=RenderOptions(duration_s=0.5, rate_hz=8000))
    assert result.rate_hz == 8000 and 4000 <= len(result.samples) < 4200
    assert result.samples[:4000, 0].reshape(4, -1).std(axis=1) == pytest.approx([0.07] * 4, abs=0.01)
    assert np.abs(np.fft.rfft(result.samples[:, 0], 8000)).argmax() == 1000


@pytest.mark.parametrize("every_deg", [10, 15, 30, 45])
def test_picks_cover_the_head_evenly(every_deg):
    doa = read_sofa("kemar").doa
    picked = doa[spacing.spaced(doa, every_deg)]
    between = arc_deg(picked[:, None], picked) + 180 * np.eye(len(picked))
    assert between.min() >= 0.59 * every_deg
    assert arc_deg(doa[:, None], picked).min(axis=1).max() <= every_deg
    azimuth, elevation = np.round(angles(picked))
    assert sorted(azimuth[elevation == 0] % 360) == list(range(0, 360, every_deg))


def test_ranges_may_cross_the_back():
    doa = unit([0, 170, 180, -170, -90], [0, 0, 0, 30, 0])
    assert spacing.within(doa, (170, -170), None).tolist() == [False, True, True, True, False]
    assert spacing.within(doa, (170, 190), (-10, 0)).tolist() == [False, True, True, False, False]
    assert spacing.within(doa, (-180, 180), None).all()


def test_a_folder_has_labels_that_match_its_names(head, tmp_path):
    labels = render_folder(head, output=tmp_path / "takes", every_deg=30, azimuth_range_deg=(-30, 90))
    assert azimuths(labels) == [-30, 0, 30, 60, 90]
    paths = [label.path for label in labels]
    assert azimuths(label_inputs(paths, sheet=tmp_path / "takes/labels.csv")) == azimuths(labels)
    assert azimuths(label_inputs(paths, pattern="az{azimuth}_el{elevation}")) == azimuths(labels)
    assert np.array_equal(soundfile.read(paths[2], dtype="float32")[0], render(head, azimuth_deg=30).samples)


def test_test_directions_can_differ_from_training_ones(head, tmp_path):
    render_folder(head, output=tmp_path / "a", every_deg=30)
    turned = render_folder(head, output=tmp_path / "b", every_deg=30, offset_deg=15)
    assert {-75, -45, -15, 15, 45, 75} <= set(azimuths(turned))
    others = render_folder(head, output=tmp_path / "c", every_deg=30, avoid=tmp_path / "a/labels.csv")
    assert len(others) >= 6 and all(azimuth % 30 for azimuth in azimuths(others))


def test_dry_files_are_taken_in_turn(head, tmp_path):
    for name, samples in {"a": 1000, "b": 2000}.items():
        write(tmp_path / f"dry/{name}.wav", noise(samples))
    labels = render_folder(head, tmp_path / "dry", output=tmp_path / "takes", every_deg=45)
    assert [soundfile.info(label.path).frames // 1000 for label in labels] == [1, 2, 1, 2, 1]


def test_a_failed_run_leaves_no_labels(head, tmp_path):
    render_folder(head, output=tmp_path / "takes", every_deg=45)
    write(tmp_path / "dry/a.wav", noise(1000))
    write(tmp_path / "dry/b.wav", np.zeros(1000))
    with pytest.raises(BinlocError, match=r"b\.wav: is silent"):
        render_folder(head, tmp_path / "dry", output=tmp_path / "takes", every_deg=45)
    assert not (tmp_path / "takes/labels.csv").exists()


def test_inputs_are_never_replaced(head, tmp_path):
    dry, takes = write(tmp_path / "dry.wav", noise(1000)), tmp_path / "takes"
    render_folder(head, output=takes, every_deg=45)
    for output in (dry, head):
        with pytest.raises(UsageError, match="destroy"):
            render_file(head, dry, output=output, azimuth_deg=0)
    with pytest.raises(UsageError, match="destroy"):
        render_folder(head, output=takes, every_deg=45, avoid=takes / "labels.csv")
    assert len(read_labels(takes / "labels.csv")) == 5


def test_a_folder_of_responses_is_a_head(tmp_path):
    for azimuth, taps in {-30: 64, 60: 80}.items():
        write(tmp_path / f"irs/az{azimuth}.wav", pulses([azimuth], taps)[0].T)
    with pytest.raises(UsageError, match="--pattern"):
        read_responses(tmp_path / "irs")
    named = read_responses(tmp_path / "irs", pattern="az{azimuth}", channels=(2, 1))
    assert named.ir == pytest.approx(pulses([-30, 60], 80)[:, ::-1])
    assert named.doa == pytest.approx(unit([-30, 60]))
    (tmp_path / "irs/labels.csv").write_text("file,azimuth\naz-30,-35\naz60,65\n")
    assert render(tmp_path / "irs", azimuth_deg=50).azimuth_deg == 65
    with pytest.raises(UsageError, match="destroy"):
        render_folder(tmp_path / "irs", output=tmp_path / "irs", every_deg=10)


def test_responses_may_be_spans_and_differ_in_rate(tmp_path):
    write(tmp_path / "irs/a.wav", np.hstack(list(pulses([0, 90], 160))).T)
    write(tmp_path / "irs/b.wav", pulses([-90])[0].T, 8000)
    (tmp_path / "irs/labels.csv").write_text("file,az,start,end\na,0,0,0.01\na,90,0.01,0.02\nb,-90,,\n")
    responses = read_responses(tmp_path / "irs")
    assert responses.rate_hz == RATE
    assert responses.ir.sum(axis=-1) == pytest.approx(pulses([0, 90, -90]).sum(axis=-1), rel=0.01)


def test_a_mirrored_head_is_refused_until_the_cause_is_given(tmp_path):
    path = write_sofa(tmp_path / "head.sofa", ARC, Data_IR=pulses(-ARC))
    with pytest.raises(BinlocError, match=r"mirror.*--clockwise.*--channels 2,1"):
        render(path, azimuth_deg=60)
    for options in (RenderOptions(clockwise=True), RenderOptions(channels=(2, 1))):
        left, right = render(path, azimuth_deg=60, options=options).samples.std(axis=0)
        assert left > 1.5 * right


def test_one_cue_is_enough_to_be_mirrored_and_none_is_not():
    timed = np.sign(pulses(-ARC))
    assert responses_mirrored(Responses(timed, unit(ARC), RATE))
    assert not responses_mirrored(Responses(timed, unit(-ARC), RATE))
    assert not responses_mirrored(Responses(pulses(0 * ARC), unit(ARC), RATE))


def test_the_command_works_in_a_pipe_and_says_the_direction(binloc, tmp_path):
    dry = write(tmp_path / "dry.wav", noise(4000)).read_bytes()
    status, stdout, stderr = binloc("render", "kemar", "-", "--azimuth", -41, "-o", "-", stdin=dry)
    assert status == 0 and "azimuth -40, elevation 0" in stderr
    left, right = soundfile.read(io.BytesIO(stdout))[0].std(axis=0)
    assert right > 2 * left


def test_the_command_writes_an_arc(binloc, tmp_path):
    ranges = ["--azimuth-range", -90, 90, "--elevation-range", 0, 0]
    assert binloc("render", "kemar", "--every", 45, *ranges, "-o", tmp_path).status == 0
    assert azimuths(read_labels(tmp_path / "labels.csv")) == [-90, -45, 0, 45, 90]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "--azimuth"),
        (["--azimuth", "nan"], "--azimuth"),
        (["--every", 10, "--azimuth", 0], "--azimuth-range"),
        (["--azimuth", 0, "--offset", 5], "--every"),
        (["--azimuth", 0, "--room", 400], "--room is 400; give a number from 0.1 to 10"),
        (["--azimuth", 0, "--distance", 2], "--distance is heard only in a room; give --room"),
        (["--every", 9, "--elevation-range", 0, 99], "--elevation-range"),
        (["--azimuth", 0, "--scene", "party.csv"], "--scene"),
    ],
)
def test_wrong_usage(binloc, tmp_path, arguments, named):
    status, _, stderr = binloc("render", "kemar", *arguments, "-o", tmp_path / "out")
    assert status == 2 and named in stderr
    assert not list(tmp_path.iterdir())


def late_db(take):
    """The energy after the noise has stopped, over that before."""
    stop = round(1.02 * take.rate_hz)
    return 10 * np.log10(np.sum(take.samples[stop:] ** 2) / np.sum(take.samples[:stop] ** 2))


def test_a_room_rings_on_and_more_so_for_a_far_source(head):
    near, far = (
        render(head, azimuth_deg=30, options=RenderOptions(snr_db=np.inf, rt60_s=0.6, distance_m=metres))
        for metres in (0.3, 1.5)
    )
    assert 1.6 * RATE <= len(far.samples) < 1.61 * RATE
    assert -25 < late_db(far) < -12 and late_db(near) < late_db(far) - 5


def test_a_set_is_in_the_seeds_room(head, tmp_path):
    options = RenderOptions(rt60_s=0.3, seed=3)
    labels = render_folder(head, output=tmp_path / "takes", every_deg=90, options=options)
    for label in labels:
        alone = render(head, azimuth_deg=label.azimuth_deg, options=options).samples
        assert np.array_equal(soundfile.read(label.path, dtype="float32")[0], alone)


def test_no_room_is_put_round_a_room():
    ringing = noise((1, 2, 4000), 1) * np.exp(-np.arange(4000) / 800)
    assert len(render((ringing, [0], RATE), azimuth_deg=0).samples) == RATE + 3999
    with pytest.raises(BinlocError, match="holds a room already"):
        render((ringing, [0], RATE), azimuth_deg=0, options=RenderOptions(rt60_s=0.3))


def test_arrays_give_what_files_give(head, tmp_path):
    dry = noise(3000).astype(np.float32)
    expected = render(head, write(tmp_path / "dry.wav", dry, 8000), azimuth_deg=30).samples
    for arrays in ((pulses(ARC), ARC, RATE), (pulses(ARC), np.c_[ARC, 0 * ARC], RATE), read_responses(head)):
        assert render(arrays, (dry, 8000), azimuth_deg=30).samples == pytest.approx(expected, abs=1e-6)
    swapped = pulses(ARC)[:, ::-1], ARC, RATE
    take = render(swapped, (np.c_[dry, dry], 8000), azimuth_deg=30, options=RenderOptions(channels=(2, 1)))
    assert take.samples == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("arrays", "dry", "message"),
    [
        ((pulses(ARC), RATE), None, "triple"),
        ((pulses(ARC).transpose(0, 2, 1), ARC, RATE), None, r"shape \(37, 2, taps\)"),
        ((pulses(ARC), unit(ARC), RATE), None, "directions_deg"),
        ((pulses(ARC), ARC, 44.1), None, "rate_hz"),
        ((pulses(ARC) * np.nan, ARC, RATE), None, r"hrirs\[0\]"),
        ("kemar", noise(100), "need their rate"),
        ("kemar", (np.zeros(100), RATE), "dry: is silent"),
        ("kemar", (np.full(100, np.nan), RATE), "not finite"),
    ],
)
def test_bad_arrays_are_named(arrays, dry, message):
    with pytest.raises(BinlocError, match=message):
        render(arrays, dry, azimuth_deg=0)


def test_random_directions_come_from_every_ring_and_follow_the_seed(tmp_path):
    def drawn(seed):
        options = RenderOptions(seed=seed, duration_s=0.01)
        labels = render_folder("kemar", output=tmp_path / str(seed), every_deg=1, random=40, options=options)
        return {label.direction for label in labels}

    first = drawn(1)
    assert len(first) == 40
    assert len({elevation for _, elevation in first}) >= 8
    assert drawn(1) == first != drawn(2)
