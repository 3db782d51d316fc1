import json

import h5py
import numpy as np
import pytest
from sofa_files import RATE, pulses, write_sofa

import binloc
from binloc.core.space.directions import unit
from binloc.errors import BinlocError
from binloc.io.sofa import describe_sofa, read_sofa

AZIMUTHS = np.array([0, 30, 90, -90])
CARTESIAN, SPHERICAL = {"Type": "cartesian"}, {"Type": "spherical"}


@pytest.fixture
def sofa(tmp_path):
    return lambda *arguments, **changes: write_sofa(tmp_path / "head.sofa", *arguments, **changes)


def response_at(head, hz):
    return head.ir @ np.exp(-2j * np.pi * hz * np.arange(head.ir.shape[-1]) / head.rate_hz)


SAME = {
    "plain": {},
    "cartesian": {"SourcePosition": (2 * unit(AZIMUTHS), {"Type": "Cartesian"})},
    "typed by units": {"SourcePosition": (2 * unit(AZIMUTHS), {"Units": "metre"})},
    "radians": {
        "SourcePosition": ([[a, 0, 1] for a in np.radians(AZIMUTHS)], {"Units": "radian, radian, metre"})
    },
    "no distances": {"SourcePosition": ([[a, 0, 0] for a in AZIMUTHS], SPHERICAL)},
    "some distances": {"SourcePosition": (np.c_[AZIMUTHS, [0] * 4, [0, 1.4, 0, 0]], SPHERICAL)},
    "lists of one string": {
        "attributes": {key: [text] for key, text in [("Conventions", "SOFA"), ("DataType", "FIR")]},
        "SourcePosition": (2 * unit(AZIMUTHS), {"Type": ["cartesian"], "Units": np.array([b"metre"])}),
    },
    "a source at the origin of the room": {
        "SourcePosition": ([[90, 0, 0]], SPHERICAL),
        "ListenerPosition": (-2 * unit(AZIMUTHS), CARTESIAN),
    },
    "bare": dict.fromkeys(
        ["Data_Delay", "ListenerPosition", "ListenerView", "ListenerUp", "EmitterPosition"]
    ),
    "odd attributes": {"attributes": {"DatabaseName": np.bytes_(b"K\xf6ln"), "DataType": h5py.Empty("S1")}},
    "a rate for each": {"Data_SamplingRate": [float(RATE)] * 4},
    "listener elsewhere, facing left": {
        "ListenerPosition": ([[3, 4, 1]], CARTESIAN),
        "ListenerView": ([[0, 2, 0]], CARTESIAN),
        "SourcePosition": (2 * unit(AZIMUTHS + 90) + [3, 4, 1], CARTESIAN),
    },
    "turning listener": {
        "SourcePosition": ([[5, 0, 0]], CARTESIAN),
        "ListenerView": ([[-a, 0, 1] for a in AZIMUTHS], SPHERICAL),
    },
    "turning listener with a spherical up": {
        "SourcePosition": ([[5, 0, 0]], CARTESIAN),
        "ListenerView": ([[-a, 0, 1] for a in AZIMUTHS], SPHERICAL),
        "ListenerUp": [[0, 90, 1]],
    },
    "listener lying on the right ear": {
        "ListenerUp": [[0, -1, 0]],
        "SourcePosition": (2 * unit(0, AZIMUTHS), CARTESIAN),
    },
}


@pytest.mark.parametrize("changes", SAME.values(), ids=SAME)
def test_ways_of_storing_one_head(sofa, changes):
    head = read_sofa(sofa(**changes))
    assert head.doa == pytest.approx(unit(AZIMUTHS))
    assert head.ir == pytest.approx(pulses(AZIMUTHS))
    assert head.rate_hz == RATE


def test_clockwise(sofa):
    assert read_sofa(sofa(), clockwise=True).doa == pytest.approx(unit(-AZIMUTHS))


@pytest.mark.parametrize("delay", [[[3, 10]], [[0, 2.25]], [[0, 1], [5.5, 0], [-2, 7], [100, 100.125]]])
def test_delays_are_applied(sofa, delay):
    plain, late = (response_at(read_sofa(sofa(Data_Delay=d)), 500) for d in ([[0, 0]], delay))
    turn = late / plain * np.exp(2j * np.pi * 500 * np.array(delay) / RATE)
    assert turn / turn[0, 0] == pytest.approx(np.ones((4, 2)), abs=0.01)
    assert abs(turn[0, 0]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("data_type", "axis"), [("FIRE", 2), ("FIR-E", 3), ("FIR-E", 2)])
def test_several_emitters_round_a_turning_listener(sofa, data_type, axis):
    seen = np.array([[30, -30, 120], [10, -50, 100]])
    ir = pulses(seen.ravel()).reshape(2, 3, 2, -1)
    path = sofa(
        attributes={"DataType": data_type},
        Data_IR=np.moveaxis(ir, 1, axis),
        Data_Delay=[[[0, 0, 0], [0, 0, 5]]],
        SourcePosition=([[0, 0, 0]], CARTESIAN),
        SourceView=([[0, 1, 0]], CARTESIAN),
        EmitterPosition=(np.array([[a - 90, 0, 2] for a in seen[0]])[..., None], SPHERICAL),
        ListenerView=(unit([0, 20]), CARTESIAN),
    )
    head = read_sofa(path)
    assert head.doa == pytest.approx(unit(seen.ravel()))
    later = head.ir.argmax(axis=-1) - ir.argmax(axis=-1).reshape(6, 2)
    assert later.tolist() == [[0, 0], [0, 0], [0, 5]] * 2


@pytest.mark.parametrize(
    ("source", "distance_m", "expected_deg"),
    [(SPHERICAL, 1.5, AZIMUTHS), (CARTESIAN, 1.5, AZIMUTHS), (SPHERICAL, 0.5, [0, 9.896, 26.565, -26.565])],
)
def test_emitters_of_a_source_left_at_its_default(sofa, caplog, source, distance_m, expected_deg):
    path = sofa(
        attributes={"DataType": "FIRE"},
        Data_IR=pulses(AZIMUTHS).swapaxes(0, 1)[None],
        SourcePosition=([[0, 0, 1]], source),
        EmitterPosition=(distance_m * unit(AZIMUTHS)[..., None], CARTESIAN),
    )
    assert read_sofa(path).doa == pytest.approx(unit(np.array(expected_deg)), abs=1e-4)
    assert "SourcePosition is 0 0 1" in caplog.text


def spectra(hrtf, hz):
    stored = {"Data_Real": hrtf.real, "Data_Imag": hrtf.imag, "N": hz}
    return {"attributes": {"DataType": "TF"}, "Data_IR": None, "Data_SamplingRate": None} | stored


@pytest.mark.parametrize("as_solved", [False, True])
def test_spectra_become_the_same_responses(sofa, kemar, as_solved):
    ir = kemar.ir[::180, :, :160]
    hrtf, hz = np.fft.rfft(ir), np.fft.rfftfreq(160, 1 / RATE)
    if as_solved:
        # Time zero at the head's centre, the other sign of phase, and nothing at 0 Hz.
        centred = np.roll(ir, -np.abs(ir[0, 0]).argmax(), axis=2)
        hrtf, hz = np.fft.rfft(centred).conj()[..., 1:], hz[1:]
    head = read_sofa(sofa(**spectra(hrtf, hz)))
    peaks = np.abs(head.ir).argmax(axis=2)
    assert head.rate_hz == RATE and 8 <= peaks.min() < peaks.max() < 40
    shift = peaks[0, 0] - np.abs(ir[0, 0]).argmax()
    assert head.ir == pytest.approx(np.roll(ir, shift, axis=2), abs=0.02 if as_solved else 1e-6)


def test_spectra_of_bare_pulses_keep_their_order_and_lose_their_gaps(sofa):
    hrtf = np.fft.rfft(pulses(AZIMUTHS))
    hrtf[0, 0, 5] = np.nan
    head = read_sofa(sofa(**spectra(hrtf, np.fft.rfftfreq(64, 1 / RATE))))
    assert head.ir == pytest.approx(pulses(AZIMUTHS[1:]), abs=1e-6)


def test_filter_sections_are_applied_in_turn_with_their_delays(sofa):
    sos = np.tile([1, 0.5, 0, 1, 0, 0, 2, 0, 0, 2, -1, 0], (4, 2, 1))
    head = read_sofa(sofa(attributes={"DataType": "SOS"}, Data_IR=None, Data_SOS=sos, Data_Delay=[[0, 2]]))
    assert head.ir[3, :, :5] == pytest.approx(
        np.array([[1, 1, 0.5, 0.25, 0.125], [0, 0, 1, 1, 0.5]]), abs=1e-6
    )


def test_a_dense_head_is_thinned_for_training(monkeypatch):
    monkeypatch.setattr("binloc.steps.material.MOST_TAKES", 500)
    monkeypatch.setattr("binloc.steps.material.THINNED_DEG", 30)
    model = binloc.train("kemar", method="lookup")
    assert 30 < model.components < 50


def test_near_field_goes_only_where_there_is_a_far_one(sofa):
    positions = [[30, 0, 0.25], [30.1, 0, 1.5], [30, 0, 3], [90, 0, 0.25], [90, 0, 0.5]]
    head = read_sofa(sofa(Data_IR=pulses([0] * 5), SourcePosition=(positions, SPHERICAL)))
    assert head.doa == pytest.approx(unit([30.1, 30, 90]))


def test_broken_measurements_are_left_out(sofa, caplog):
    ir = pulses([0] * 5)
    ir[0, 1], ir[1, 0, 3] = 0, np.nan
    positions = [[0, 0, 1], [10, 0, 1], [np.inf, 0, 1], [30, 0, 1], [40, 0, 1]]
    path = sofa(Data_IR=ir, SourcePosition=(positions, SPHERICAL), Data_Delay=[[0, 0]] * 4 + [[np.nan, 0]])
    assert read_sofa(path).doa == pytest.approx(unit([30]))
    assert "4 of 5" in caplog.text


def test_channels_choose_among_receivers(sofa):
    ir = pulses(AZIMUTHS)
    path = sofa(Data_IR=np.concatenate([0 * ir, ir], axis=1), Data_Delay=[[9, 9, 0, 0]])
    assert read_sofa(path, channels=(4, 3)).ir == pytest.approx(ir[:, ::-1])
    with pytest.raises(BinlocError, match="up to 4"):
        read_sofa(path, channels=(1, 5))


REFUSED = {
    "harmonic spectra": (
        {"attributes": {"SOFAConventions": "FreeFieldHRTF", "DataType": "TF-E"}},
        "FreeFieldHRTF",
    ),
    "octaves": (spectra(np.ones((4, 2, 4)), [1000, 2000, 4000, 8000]), "even steps"),
    "too few frequencies": (spectra(np.ones((4, 2, 4)), [0, 8000]), "2 frequencies"),
    "part of a section": ({"attributes": {"DataType": "SOS"}, "Data_SOS": np.ones((4, 2, 7))}, "Data.SOS"),
    "headphones": ({"attributes": {"SOFAConventions": "SimpleHeadphoneIR"}}, "SimpleHeadphoneIR"),
    "no positions": ({"SourcePosition": None}, "SimpleFreeFieldHRIR.*at the listener"),
    "default positions": ({"SourcePosition": ([[0, 0, 1]], SPHERICAL)}, "one place"),
    "harmonics": ({"SourcePosition": ([[0, 0, 1]], {"Type": "spherical harmonics"})}, "harmonics"),
    "draft": ({"ListenerRotation": np.zeros((4, 3))}, "ListenerRotation"),
    "one receiver": ({"Data_IR": np.ones((4, 1, 8))}, "one receiver"),
    "four receivers": ({"Data_IR": np.ones((4, 4, 8))}, "--channels"),
    "silence": ({"Data_IR": np.zeros((4, 2, 8))}, "silent"),
    "no responses": ({"Data_IR": None}, "Data.IR"),
    "flat responses": ({"Data_IR": np.ones((4, 8))}, "Data.IR has the shape"),
    "too few positions": ({"SourcePosition": (np.ones((3, 3)), CARTESIAN)}, "SourcePosition has the shape"),
    "too few delays": ({"Data_Delay": np.ones((3, 2))}, "Data.Delay has the shape"),
    "huge delay": ({"Data_Delay": [[0, 1e12]]}, "Data.Delay spans"),
    "rate in kHz": ({"Data_SamplingRate": [44.1]}, "44.1"),
}


@pytest.mark.parametrize(("changes", "cause"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_the_file_and_the_cause(sofa, changes, cause):
    with pytest.raises(BinlocError, match=f"head.sofa: .*{cause}"):
        read_sofa(sofa(**changes))


def test_a_declared_size_is_checked_before_reading(sofa):
    with h5py.File(path := sofa(Data_IR=None), "r+") as file:
        file.create_dataset("Data.IR", (4, 2, 1 << 36), "f8", chunks=(1, 1, 64))
    with pytest.raises(BinlocError, match="limit"):
        read_sofa(path)


def test_other_hdf5_files_are_refused(tmp_path):
    h5py.File(tmp_path / "other.h5", "w").close()
    with pytest.raises(BinlocError, match="not a SOFA file"):
        read_sofa(tmp_path / "other.h5")


@pytest.mark.parametrize("rate_hz", [8000, 44100])
def test_resampling_keeps_gain_and_interaural_phase(sofa, rate_hz):
    # Pulses on the first and last taps are the ones that resampling without padding would cut.
    head = read_sofa(sofa(Data_IR=pulses(AZIMUTHS)[..., 16:25]))
    before, after = response_at(head, 1000), response_at(head.resampled(rate_hz), 1000)
    assert abs(after) == pytest.approx(abs(before), rel=0.01)
    assert after[:, 0] / after[:, 1] == pytest.approx(before[:, 0] / before[:, 1], rel=0.01)


def test_kemar_is_packaged_with_its_left_ear_first():
    head = read_sofa("kemar")
    left, right = np.sum(head.ir[np.argmax(head.doa[:, 1])] ** 2, axis=-1)
    assert left > 5 * right
    described = json.loads(json.dumps(describe_sofa("kemar")))
    assert (described["directions"], described["rate_hz"]) == (710, 44100)
    assert described["elevation_deg"] == [-40, 90]
