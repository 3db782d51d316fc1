"""Saving and loading a GLLiM."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from gllim_cases import random_model

from binloc.gllim import LatentGllim, load, save


@pytest.fixture
def latent():
    rng = np.random.default_rng(2)
    base = random_model(rng, "component")
    return LatentGllim(replace(base, slopes=base.slopes.astype(np.float32)), rng.normal(size=(3, 7, 2)))


def test_a_model_comes_back_exactly_from_the_name_given(tmp_path, latent):
    for model in (latent, latent.base):
        save(model, tmp_path / "model.bin")
        loaded = load(tmp_path / "model.bin")
        assert type(loaded) is type(model)
        np.testing.assert_equal(astuple(loaded), astuple(model))
    assert loaded.slopes.dtype == np.float32
    assert [path.name for path in tmp_path.iterdir()] == ["model.bin"]


def test_damage_is_refused_or_harmless(tmp_path, latent):
    save(latent, path := tmp_path / "model.npz")
    good, refused = path.read_bytes(), 0
    places = range(0, len(good), 7)
    for n in places:
        for content in (good[:n], good[:n] + bytes([good[n] ^ 1 << n % 8]) + good[n + 1 :]):
            path.write_bytes(content)
            try:
                np.testing.assert_equal(astuple(load(path)), astuple(latent))
            except ValueError as error:
                assert str(error).startswith(f"{path}: is damaged, or is not a saved GLLiM: ")
                refused += 1
    assert refused > 1.5 * len(places)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "gllim 2"}, "its format is 'gllim 2'"),
        ({"format": "latent gllim 1"}, "loadings"),
        ({"noise": np.zeros(7)}, "noise must be positive"),
        ({"noise": np.array([{}])}, "pickle"),
    ],
)
def test_other_contents_are_named(tmp_path, latent, change, message):
    save(latent.base, path := tmp_path / "model.npz")
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | change)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_what_is_no_model_leaves_the_file_alone(tmp_path, latent):
    (path := tmp_path / "model.npz").write_text("kept")
    with pytest.raises(TypeError, match="not tuple"):
        save((latent,), path)
    assert path.read_text() == "kept"
