"""Messages name the true cause, and a remedy that fits what was given."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from sofa_files import write_sofa

import binloc as api
from binloc.batch.inputs import listing
from binloc.steps import hints


@pytest.fixture
def take(tmp_path, scene):
    soundfile.write(tmp_path / "az30.wav", scene(30), 16000)
    return tmp_path / "az30.wav"


@pytest.mark.parametrize(
    ("clockwise", "given", "remembered", "advice"),
    [
        (False, None, None, "channel 2, add --channels 2,1; if it is in channel 1, add --clockwise"),
        (True, None, None, "channel 2, add --channels 2,1; if it is in channel 1, leave out --clockwise"),
        (False, (2, 1), None, "channel 1, leave out --channels 2,1; if it is in channel 2, add"),
        (False, (3, 4), None, "channel 4, give --channels 4,3 instead; if it is in channel 3, add"),
        (False, None, (2, 1), "channel 1, add --channels 1,2; if it is in channel 2, add"),
    ],
)
def test_the_remedy_for_a_mirror_fits_the_options(clockwise, given, remembered, advice):
    assert advice in hints.for_recordings(["a.wav"], clockwise, given, remembered)


def test_mirrored_features_must_be_extracted_again(take, tmp_path):
    api.extract(take, tmp_path / "a.h5", channels=(2, 1))
    advice = hints.for_recordings([str(tmp_path / "a.h5")], False, None)
    assert "channel 1, extract the features again without --channels" in advice


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"clockwise": True}, "leave out --clockwise.*add --channels 2,1"),
        ({"channels": (2, 1)}, "leave out --ch"),
    ],
)
def test_nobody_is_asked_to_tap_a_sofa_file(options, advice):
    with pytest.raises(api.BinlocError, match=f"^kemar: .*mirror.*{advice}") as raised:
        api.train("kemar", **options)
    assert "Tap" not in str(raised.value)


def test_a_list_does_not_go_with_a_sofa_file(binloc, tmp_path):
    done = binloc("train", write_sofa(tmp_path / "a.sofa"), "--files-from", "x", "-o", tmp_path / "m.h5")
    assert (done.status, "--files-from" in done.stderr) == (2, True)


def test_a_fault_of_the_whole_set_names_the_inputs_as_given(binloc, take, tmp_path):
    shutil.copy(take, tmp_path / "az60.wav")
    done = binloc("train", tmp_path, "--pattern", "az{azimuth}", "-o", tmp_path / "m.h5")
    assert f"error: {tmp_path}: there is sound from only" in done.stderr
    assert listing(list("abcde")).name == "a, b, c and 2 more"


def test_a_long_frame_is_not_blamed_on_the_takes(take):
    with pytest.raises(api.BinlocError, match=r"frame of 0\.512 s is too long"):
        api.train(take, pattern="az{azimuth}", settings=api.Settings(16000, 8192, 8192))


def test_sound_under_one_frame_is_said_to_be_too_short(tmp_path, arc_model, caplog):
    path = tmp_path / "az0.wav"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, (100, 2)), 16000)
    api.locate(path, arc_model)
    list(api.Localizer(arc_model).batch([str(path)]))
    api.evaluate(path, arc_model, pattern="az{azimuth}")
    api.separate(path, arc_model)
    assert caplog.text.count("az0.wav: is too short") == 4


def test_a_folder_is_called_a_folder(tmp_path, arc_model):
    for read in (api.info, api.load_model, lambda path: api.locate(path, arc_model)):
        with pytest.raises(api.BinlocError, match="is a folder"):
            read(tmp_path)


def test_an_output_named_json_holds_json(binloc, take, tmp_path, arc_model):
    binloc("locate", take, "-m", arc_model, "-o", tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["azimuth"] == pytest.approx(30, abs=4)


def test_a_mistyped_command_gets_the_nearest(binloc):
    done = binloc("locat")
    assert (done.status, "Did you mean 'locate'?" in done.stderr) == (2, True)


def test_listed_names_are_trimmed_unless_a_file_has_the_blanks(tmp_path):
    (tmp_path / "b.wav ").touch()
    (tmp_path / "list").write_text(f" {tmp_path}/a.wav \t\n{tmp_path}/b.wav \n")
    assert listing([], str(tmp_path / "list")).paths == [f"{tmp_path}/a.wav", f"{tmp_path}/b.wav "]


@pytest.mark.parametrize("channels", ["2,1", "21", 2, (1, 2, 3), (2.0, 1.0), (0, 1), (1, 1)])
def test_bad_channels_are_wrong_usage_everywhere(take, tmp_path, arc_model, channels):
    for call in (
        lambda: api.locate(take, arc_model, channels=channels),
        lambda: api.extract(take, tmp_path / "a.h5", channels=channels),
        lambda: api.train("kemar", channels=channels),
        lambda: api.info(take, channels=channels),
        lambda: api.render("kemar", azimuth_deg=0, options=api.RenderOptions(channels=channels)),
    ):
        with pytest.raises(api.UsageError, match=r"channels.*counted from 1"):
            call()
