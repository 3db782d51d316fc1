import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile

from binloc.errors import BinlocError
from binloc.io.model import load_model
from binloc.steps.extract import extract
from binloc.steps.info import info

SOFA = Path(__file__).parents[1] / "binloc/data/kemar.sofa"


@pytest.fixture
def save(tmp_path):
    def write(samples, rate=16000, subtype="FLOAT"):
        soundfile.write(tmp_path / "take.wav", samples, rate, subtype)
        return tmp_path / "take.wav"

    return write


def noise(*shape):
    return np.random.default_rng(0).normal(0, 0.1, shape)


def test_levels_are_those_of_the_samples(save):
    samples = noise(100_000, 3) * [1, 0.1, 0] + [0, 0.25, 0]
    found = info(save(samples, 48000))
    assert (found["kind"], found["rate_hz"], found["duration_s"]) == ("audio", 48000, 2.083)
    assert [channel["level_db"] for channel in found["channels"]] == [-20, -40, None]
    assert found["channels"][0]["peak_db"] == round(20 * np.log10(np.abs(samples[:, 0]).max()), 1)
    assert found["channels"][1]["dc_offset"] == pytest.approx(0.25, abs=1e-3)
    assert (found["delay_ms"], found["faults"]) == (None, [])


@pytest.mark.parametrize(("channels", "delay_ms"), [((1, 3), 0.5), ((3, 1), -0.5)])
def test_the_delay_is_positive_when_the_left_ear_leads(save, channels, delay_ms):
    samples = noise(48000, 3)
    samples[:, 2] += np.roll(samples[:, 0], 24)
    assert info(save(samples, 48000), channels=channels)["delay_ms"] == pytest.approx(delay_ms, abs=0.01)


@pytest.mark.parametrize("azimuth", [-90, -30, 10, 60, 120])
def test_a_head_has_no_fault_until_one_ear_is_inverted(save, scene, azimuth):
    found = info(save(scene(azimuth)))
    assert found["delay_ms"] == pytest.approx(0.65 * np.sin(np.radians(azimuth)), abs=0.12)
    assert found["faults"] == []
    assert "inverted" in info(save(scene(azimuth) * [1, -1]))["faults"][0]


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda samples: samples[:, 0], "mono"),
        (lambda samples: samples[:, [0, 0]], "same sound"),
        (lambda samples: samples * [1, 0], "right channel is dead"),
        (lambda samples: samples * 0, "every sample is zero"),
    ],
)
def test_faults_are_named(save, scene, damage, fault):
    (found,) = info(save(damage(scene(30))))["faults"]
    assert fault in found


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
def test_clipped_samples_are_counted(save, subtype):
    samples = noise(8000, 2)
    samples[:4, 1] = 1, 1, -1, -1
    found = info(save(samples, subtype=subtype))
    assert [channel["clipped_samples"] for channel in found["channels"]] == [0, 4]
    assert found["faults"] == ["channel 2 is clipped. Record with less gain"]


def test_sound_shorter_than_a_frame_has_levels_and_no_delay(save):
    found = info(save(noise(10, 2)))
    assert (found["samples"], found["delay_ms"], found["faults"]) == (10, None, [])


def test_a_channel_that_is_not_there_is_refused(save):
    with pytest.raises(BinlocError, match="channel 3 was asked for"):
        info(save(noise(10, 2)), channels=(1, 3))


def test_features_are_told_by_content_and_checked(save, scene, tmp_path):
    path = tmp_path / "features.wav"
    extract(save(scene(30)), path.with_suffix(".h5"), channels=(2, 1))
    path.with_suffix(".h5").rename(path)
    expected = {"kind": "features", "channels": [2, 1], "duration_s": 1.5, "frames": 92, "hop_samples": 256}
    assert info(path).items() >= expected.items()
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(BinlocError, match="damaged"):
        info(path)


def test_a_model_gives_its_coverage_and_scores_from_a_pipe_too(binloc, arc_model):
    found, model = info(arc_model), load_model(arc_model)
    assert (found["azimuth_deg"], found["elevation_deg"]) == ([-90, 90], [0, 0])
    assert (found["components"], found["largest_gap_deg"]) == (model.components, pytest.approx(10, abs=0.5))
    assert found["cross_validation"]["mean_error"] == round(model.validation.mean_error, 3)
    piped = binloc("info", "-", "--format", "json", stdin=arc_model.read_bytes())
    assert json.loads(piped.stdout) == found | {"file": "-"}


def test_posteriors_and_sofa_files(binloc, save, scene, tmp_path, arc_model):
    binloc("locate", save(scene(30)), "-m", arc_model, "--posterior", tmp_path / "maps.h5")
    expected = {"kind": "posterior", "recordings": 1, "maps": 1, "elevations": 1}
    assert info(tmp_path / "maps.h5").items() >= expected.items()
    assert info(SOFA).items() >= {"kind": "sofa", "directions": 710}.items()


def test_text_has_a_row_for_each_channel_and_each_fault(binloc, save):
    done = binloc("info", "-", stdin=save(np.tile([[0.1, 0], [-0.1, 0]], (4000, 1))).read_bytes())
    lines = [" ".join(line.split()) for line in done.stdout.decode().splitlines()]
    assert {"kind audio", "1 -20 -20 0 0", "2 - - 0 0", "ears 1,2"} <= set(lines)
    assert lines[-1].startswith("fault the right channel is dead")


def test_a_foreign_file_on_a_pipe_is_refused_by_name(binloc, tmp_path):
    h5py.File(tmp_path / "other.h5", "w").close()
    done = binloc("info", "-", stdin=(tmp_path / "other.h5").read_bytes())
    assert done.status == 1
    assert "standard input: is an HDF5 file of another program" in done.stderr
