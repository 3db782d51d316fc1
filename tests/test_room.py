from dataclasses import replace

import numpy as np
import pyroomacoustics
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, csd, sosfilt

from binloc.core.simulation.responses import Responses, convolve
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import normalize, unit
from binloc.core.space.pose import head_axes
from binloc.core.space.spacing import within

RATE = 16000
LEAD = 40
ALL_ROUND = normalize(np.random.default_rng(0).normal(size=(2000, 3)))


def pair(doa, metres=0.2):
    delays = LEAD + np.outer(doa[:, 1], [-0.5, 0.5]) * metres / 343 * RATE
    return Responses(np.sinc(np.arange(2 * LEAD) - delays[..., None]).astype(np.float32), doa, RATE)


OMNI = Listener(pair(ALL_ROUND, 0))


def rt60_s(ir, band_hz):
    """T30, from Schroeder's backward integral."""
    energy = np.sum(sosfilt(butter(4, band_hz, "band", fs=RATE, output="sos"), ir) ** 2, axis=0)
    level_db = 10 * np.log10(np.cumsum(energy[::-1])[::-1] / energy.sum() + 1e-30)
    (fitted,) = np.nonzero((level_db < -5) & (level_db > -35))
    return -60 / np.polyfit(fitted / RATE, level_db[fitted], 1)[0]


@pytest.mark.parametrize("asked_s", [0.25, 0.6, 2.0])
def test_a_room_decays_as_asked_and_its_treble_sooner(kemar, asked_s):
    rng, listener = np.random.default_rng(0), Listener(kemar)
    rooms = [replace(Room.drawn(rng, asked_s), treble_ratio=0.6) for _ in range(8)]
    brirs = [listener.brir(room, unit(30), 2.0) for room in rooms]
    assert np.mean([rt60_s(ir, (350, 1400)) for ir in brirs]) == pytest.approx(asked_s, rel=0.06)
    assert np.mean([rt60_s(ir, (7000, 7900)) for ir in brirs]) == pytest.approx(0.6 * asked_s, rel=0.12)


@pytest.mark.parametrize(
    ("distance_m", "front_back_db", "scattering"), [(0.7, 0, 0), (2, 0, 0.4), (1, 12, 0)]
)
def test_the_drr_is_that_of_theory(distance_m, front_back_db, scattering):
    room = Room(rt60_s=0.6, front_back_db=(front_back_db,) * 2, scattering=scattering)
    directivity = 1 / np.mean(10 ** (front_back_db * (ALL_ROUND[:, 0] - 1) / 20))
    area = 2 * (6 * 5 + 6 * 3 + 5 * 3)
    absorbed = 1 - np.exp(-0.161 * 90 / (area * 0.6))
    theory = directivity * area * absorbed / (1 - absorbed) / (16 * np.pi * distance_m**2)
    echoes = [np.sum(OMNI.brir(room, unit(az, 10), distance_m)[0] ** 2) - 1 for az in range(0, 360, 20)]
    assert 10 * np.log10(theory * np.mean(echoes)) == pytest.approx(0, abs=0.7)


def test_the_tail_takes_over_with_no_step_in_energy():
    rng = np.random.default_rng(1)
    rooms = [Room(listener_m=tuple(rng.uniform(1.2, [4.8, 3.8, 1.8])), seed=n) for n in range(100)]
    power = np.mean([OMNI.brir(room, ALL_ROUND[room.seed], 1.0)[0, LEAD:] ** 2 for room in rooms], axis=0)
    theory = 4 * np.pi * 343 / (90 * RATE) * 10 ** (-6 * (np.arange(len(power)) / RATE + 1 / 343) / 0.4)
    ratios = (power / theory)[160:1280].reshape(-1, 80).mean(axis=1)
    assert np.abs(10 * np.log10(ratios)).max() < 1


def test_early_echoes_are_those_of_pyroomacoustics():
    room = Room((9.0, 7.0, 4.0), (3.1, 2.6, 1.5), facing_deg=25, absorption=(1, 3, 0.5, 2, 0.3, 4))
    source = room.listener_m + 2 * unit(25 + 50, 15)
    exponents = (
        np.array(room.absorption) * 0.1611 * 252 / 0.4 / (np.repeat([28, 36, 63], 2) @ room.absorption)
    )
    walls = zip(["west", "east", "south", "north", "floor", "ceiling"], 1 - np.exp(-exponents), strict=True)
    materials = {name: pyroomacoustics.Material(float(absorbed)) for name, absorbed in walls}
    peer = pyroomacoustics.ShoeBox(room.size_m, fs=RATE, materials=materials, max_order=4)
    peer.add_source(source)
    peer.add_microphone_array((room.listener_m + np.outer([0.1, -0.1], unit(25 + 90))).T)
    peer.compute_rir()

    # Ours puts echoes on whole samples, so compare where a sample is a small part of a cycle.
    band = butter(4, (200, 1500), "band", fs=RATE, output="sos")
    start = round(2 / 343 * RATE) + pyroomacoustics.constants.get("frac_delay_length") // 2 - LEAD
    theirs = sosfilt(band, 2 * np.array([ear[0][start : start + 400] for ear in peer.rir]))[:, 100:]
    ours = sosfilt(band, Listener(pair(ALL_ROUND)).brir(room, unit(50, 15), 2.0))[:, 100:400]
    assert np.sum((ours - theirs) ** 2) < 0.05 * np.sum(theirs**2)


@pytest.mark.parametrize(
    "doa",
    [ALL_ROUND, ALL_ROUND[ALL_ROUND[:, 2] > -0.64], unit(np.arange(-90, 91, 2))],
    ids=["sphere", "nothing below", "frontal arc"],
)
def test_tail_and_noise_have_the_coherence_of_a_diffuse_field(doa):
    listener = Listener(pair(doa))
    tail = listener.tail(Room(rt60_s=20), unit(0), 1.0)[:, :60000]
    for left, right in (listener.noise(60000, np.random.default_rng(0)), tail):
        hz, cross = csd(left, right, RATE, nperseg=128)
        coherence = cross / np.sqrt(
            csd(left, left, RATE, nperseg=128)[1] * csd(right, right, RATE, nperseg=128)[1]
        )
        assert np.abs(coherence - np.sinc(2 * hz * 0.2 / 343))[2:-4].max() < 0.15


def test_noise_has_the_covariance_of_a_lopsided_head():
    # All on the left, so that a transposed or conjugated covariance would show.
    head = pair(unit([50]))
    head.ir[:, 1] *= 0.5
    listener = Listener(head)
    left, right = listener.noise(200_000, np.random.default_rng(0))
    assert np.mean(left**2) == pytest.approx(1.6, rel=0.05)
    assert np.corrcoef(left[:-7], right[7:])[0, 1] > 0.9


def test_a_pose_is_yaw_then_pitch_then_roll():
    assert head_axes(70, 20, 33)[0] == pytest.approx(unit(70, 20))
    assert head_axes(90, 0, 30)[1] == pytest.approx(unit(180, 30))
    assert np.linalg.det(head_axes(70, 20, 33)) == pytest.approx(1)


def test_turning_the_head_is_facing_another_way(kemar):
    listener = Listener(kemar)
    turned = listener.early(Room(facing_deg=10), unit(71, 11), 1.5, (40, 0, 0))
    assert turned == pytest.approx(listener.early(Room(facing_deg=50), unit(31, 11), 1.5), abs=1e-5)


def test_each_place_has_its_own_tail():
    here, again, there = (OMNI.tail(Room(), unit(azimuth), 1.0)[0] for azimuth in (0, 0, 5))
    assert np.array_equal(here, again) and abs(np.corrcoef(here, there)[0, 1]) < 0.15


@given(st.integers(0, 10**6), st.floats(0.2, 30), st.booleans())
def test_any_room_starts_with_the_hrir_and_can_hold_any_source(kemar, seed, distance_m, arc):
    rng = np.random.default_rng(seed)
    listener = Listener(kemar.select(within(kemar.doa, (-90, 90), (0, 0))) if arc else kemar)
    room, doa, pose = Room.drawn(rng), normalize(rng.normal(size=3)), rng.uniform(-180, 180, 3)
    brir = listener.brir(room, doa, distance_m, pose)
    assert brir.dtype == np.float32 and np.isfinite(brir).all()
    assert room.holding(distance_m * doa[None]).farthest_m(doa) > distance_m - 1e-6
    hrir = listener.brir(None, doa, pose_deg=pose)
    near = listener.brir(room, doa, 1e-4, pose)
    assert near[:, : hrir.shape[1]] == pytest.approx(hrir, abs=1e-3)


def test_convolve_keeps_float32():
    dry, ir = np.split(np.random.default_rng(0).standard_normal(300, np.float32), [200])
    wet = convolve(dry, ir.reshape(2, 50))
    assert wet.dtype == np.float32 and wet[1] == pytest.approx(np.convolve(dry, ir[50:]), abs=1e-4)
