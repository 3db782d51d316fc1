"""The scorer's mathematics, the faults that it tells, and the script that learns it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rigs
import soundfile
from conftest import SPEECH
from rigs import RATE, error_deg, noise_through

import binloc as api
from binloc.core.features.stats import CueStats
from binloc.core.models.scorer import Scorer
from binloc.core.simulation import recorders
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import unit
from binloc.core.space.spacing import nearest
from binloc.io.builtin import SCORER_PATH, resolve
from binloc.io.scorer import load_scorer

ROOT = Path(__file__).parents[1]


def statistics(likelihood, sounds):
    spectra = map(rigs.spectra, sounds)
    return CueStats.stack([likelihood.statistics(each, likelihood.weigher()(each)) for each in spectra])


def test_the_coarse_term_is_the_formula_in_its_docstring():
    w = {name: values.astype(float) for name, values in load_scorer().weights.items()}
    scorer, rng = Scorer(w), np.random.default_rng(0)
    hidden, cues = rng.normal(size=(1, len(w["window_2"]))), rng.normal(size=(1, len(w["linear"])))
    directions = rng.normal(size=(7, len(w["direction_1"])))
    embedded = scorer.embed(directions)

    def layer(name):
        return hidden[0] @ w[name] + w[f"{name}_bias"]

    trust, miss = (
        1 + np.tanh(layer("trust")),
        cues * w["cue_scale"] + layer("cue_shift") - directions[:, : cues.size],
    )
    first = trust * miss**2 @ w["quadratic"] + trust * miss @ w["linear"] + layer("shift")
    first += layer("match") * embedded[:, 2 * cues.size :] @ w["embedding"]
    second = np.maximum(np.maximum(first, 0) @ w["pair"] + layer("pair_shift"), 0)
    np.testing.assert_allclose(
        scorer.coarse(hidden, cues, embedded)[0], second @ w["score"] + first @ w["skip"]
    )


def test_a_window_s_likelihood_has_the_same_bits_in_any_company(sphere_model, scene):
    likelihood = api.load_model(sphere_model).likelihood(load_scorer())
    sounds = [scene(35 * n - 170, 10, seconds=0.5, start=n / 3) * [1 + n % 3 / 2, 1] for n in range(19)]
    stats = statistics(likelihood, sounds)
    together = likelihood.log_likelihood(stats)[0]
    for n in (0, 7, 17):
        for alone, whole in zip(likelihood.log_likelihood(stats[n : n + 1])[0], together, strict=True):
            assert np.array_equal(alone[0], whole[n])


def test_swapping_the_ears_mirrors_the_built_in_model_s_answer(scene):
    sound = scene(-125, 20, snr_db=15)
    (row,), (swapped,) = (api.locate((each, RATE), "human") for each in (sound, sound[:, ::-1]))
    assert error_deg(swapped, -row.azimuth_deg, row.elevation_deg) < 3


def test_mono_with_dither_and_a_late_channel_are_named(sphere_model, scene, caplog):
    rng, sound = np.random.default_rng(0), scene(40, seconds=2)
    voice = soundfile.read(SPEECH)[0][: 2 * RATE, None]
    spoilt = {
        "same sound": voice * [1, 0.7] + rng.normal(0, 2e-4, (len(voice), 2)),
        "lags": np.column_stack([sound[160:, 0], sound[:-160, 1]]),
    }
    for cause, samples in spoilt.items():
        (row,) = api.locate((samples, RATE), sphere_model)
        assert (row.source, row.notes) == (None, ("channels",))
        assert cause in caplog.text


@pytest.mark.parametrize("elevation", [-40, 0, 40, 80])
def test_a_dummy_s_median_plane_is_not_taken_for_mono(elevation):
    played = api.render("kemar", azimuth_deg=0, elevation_deg=elevation)
    (row,) = api.locate((played.samples, played.rate_hz), "kemar")
    assert abs(row.lateral_deg) < 1 and row.radius_deg > 60


def test_hum_in_both_channels_has_no_direction(sphere_model):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        ears = recorders.humming(rng.normal(0, 0.2, (2, 2 * RATE)).astype(np.float32), RATE, rng)
        (row,) = api.locate((0.02 * ears.T, RATE), sphere_model)
        assert row.source is None or row.radius_deg > 90


def test_healthy_short_windows_never_blame_the_channels(arc_model, kemar):
    rng, listener, voice = np.random.default_rng(0), Listener(kemar), soundfile.read(SPEECH)[0]
    rooms = [listener.brir(Room.drawn(rng, 0.9), unit(azimuth), 3) for azimuth in range(-90, 91, 30)]
    rows = api.locate((np.vstack([rigs.through(voice, ir) for ir in rooms]), RATE), arc_model, window_s=0.05)
    assert len(rows) > 500
    assert not any("channels" in row.notes for row in rows)


def test_a_fault_that_starts_midway_is_noted_from_about_then(arc_model, scene):
    sound = np.vstack([scene(30, seconds=3), scene(30, seconds=3) * [1, -1]])
    noted = [
        row.start_s
        for row in api.locate((sound, RATE), arc_model, window_s=0.25)
        if row.notes == ("channels",)
    ]
    assert 3 <= noted[0] <= 5
    assert len(noted) >= 4


def test_a_burst_of_noise_in_a_long_recording_is_found(arc_model, kemar):
    sound = 0.003 * Listener(kemar, loop_s=40).noise(40 * RATE, np.random.default_rng(0)).T
    sound[17 * RATE :][: 2 * RATE] += noise_through(kemar.ir[nearest(kemar.doa, unit(-25))], seconds=2)
    assert error_deg(api.locate((sound, RATE), arc_model)[0], -25) < 3


def test_a_known_fan_is_no_talker_to_separate(arc_model, scene, kemar):
    def fan(seed, seconds):
        heard = noise_through(kemar.ir[nearest(kemar.doa, unit(-60))], seed, seconds)
        return heard / heard.std() + np.random.default_rng(seed).normal(0, 0.02, heard.shape)

    talker = scene(25, seconds=4)
    for fan_db in (-15, -5):
        gain = talker.std() * 10 ** (fan_db / 20)
        result = api.separate(
            (talker + gain * fan(1, 4), RATE), arc_model, background=(gain * fan(0, 4), RATE)
        )
        assert [row.azimuth_deg for row in result.locations] == pytest.approx([25], abs=3)


def test_the_packaged_weights_are_small_and_need_no_jax(scene, tmp_path):
    assert os.path.getsize(SCORER_PATH) < 2_000_000
    soundfile.write(tmp_path / "a.wav", scene(50), RATE)
    program = (
        "import sys, binloc; binloc.locate('a.wav', 'human'); print({'jax', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "set()\n"


def test_a_few_steps_of_learning_give_weights_that_locate(scene, tmp_path):
    for folder, suffix, original in (
        ("heads", "sofa", resolve("kemar", ".sofa")),
        ("speech", "flac", SPEECH),
    ):
        (tmp_path / folder).mkdir()
        for n in range(5):
            (tmp_path / folder / f"{n}.{suffix}").write_bytes(Path(original).read_bytes())
    script = [sys.executable, ROOT / "scripts/weights/make.py", "heads", "speech", "out"]
    done = subprocess.run(
        [*script, "--models=2", "--steps=80", "--crowd=1", "--jobs=1"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    scorer, model = load_scorer(tmp_path / "out/scorer.npy"), api.load_model(tmp_path / "out/human.h5")
    assert {name: each.shape for name, each in scorer.weights.items()} == {
        name: each.shape for name, each in load_scorer().weights.items()
    }
    likelihood = model.likelihood(scorer)
    found = likelihood.grid.posteriors(likelihood.log_likelihood(statistics(likelihood, [scene(-40)]))[0])
    assert np.degrees(np.arcsin(found.doa[0, 1])) == pytest.approx(-40, abs=10)
