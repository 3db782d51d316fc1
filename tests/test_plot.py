import os
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import matplotlib
import numpy as np
import pytest
import soundfile
from scipy.stats import spearmanr
from sofa_files import write_sofa

from binloc.core.answers.location import LocateOptions, Location
from binloc.core.answers.metrics import Trial
from binloc.core.space.directions import angles, arc_deg, unit
from binloc.errors import BinlocError, UsageError
from binloc.plots import cues, style, track
from binloc.plots.style import encoded
from binloc.plots.track import track_figure
from binloc.steps import plot
from binloc.steps.render import RenderOptions, render_folder

RATE = 16000
PNG = b"\x89PNG"


def texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(matplotlib.text.Text))


def takes(folder, every_deg, azimuths=None, elevations=None):
    options = RenderOptions(rate_hz=RATE, duration_s=0.4)
    ranges = {"azimuth_range_deg": azimuths, "elevation_range_deg": elevations}
    labels = render_folder("kemar", output=folder, every_deg=every_deg, options=options, **ranges)
    return unit(*np.array([label.direction for label in labels]).T)


def embedded(folder):
    figure = plot.plot_manifold([folder], labels=folder / "labels.csv", jobs=1)
    return np.array(figure.axes[0].collections[-1]._offsets3d).T


@pytest.fixture(scope="module")
def arc(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")
    takes(folder, 10, (-90, 90), (0, 0))
    return folder


def test_cues_show_a_louder_and_earlier_left_ear():
    noise = np.random.default_rng(0).normal(size=RATE + 1).astype(np.float32) / 10
    figure = plot.plot_cues((np.stack([noise[1:], noise[:-1] / 2], axis=1), RATE))
    ild, ipd = (axes.images[0] for axes in figure.axes[:2])
    assert np.ma.median(ild.get_array()) == pytest.approx(6, abs=0.1)
    # One sample is a quarter of a turn at 4 kHz.
    assert np.ma.median(ipd.get_array()[128]) == pytest.approx(90, abs=1)
    assert (ipd.get_cmap().name, ipd.get_clim()) == ("twilight", (-180, 180))


def test_cues_of_silence_say_so_and_of_nothing_are_refused():
    assert "digital silence" in texts(plot.plot_cues((np.zeros((RATE, 2)), RATE)))
    with pytest.raises(BinlocError, match="less than one frame"):
        plot.plot_cues((np.zeros((100, 2)), RATE))


@pytest.mark.parametrize("block", [7, 5000])
def test_long_recordings_pool_into_bounded_columns(block):
    spectra = np.random.default_rng(0).random((4, 4999, 3), np.float32)
    columns = cues.pooled_columns((spectra[:, n : n + block] for n in range(0, 4999, block)), 3)
    expected = np.stack([spectra[:, n : n + 8].mean(axis=1) for n in range(0, 4999, 8)], axis=1)
    assert columns.frames == 8
    np.testing.assert_allclose(columns.spectra, expected, rtol=1e-5)


def test_long_tracks_keep_evenly_spaced_whole_windows():
    rows = (Location(n, n + 1, source, 0, 0, 1, 0, -20) for n in range(20_000) for source in (1, 2))
    windows, stride = track.thinned(rows)
    assert len(windows) <= track.MOST_WINDOWS
    assert [(window[0].start_s, len(window)) for window in windows] == [
        (n, 2) for n in range(0, 20_000, stride)
    ]


def test_a_source_on_the_left_is_drawn_on_the_left(scene, arc_model):
    axes = plot.plot_posterior((scene(40), RATE), arc_model).axes[0]
    azimuth, density = axes.lines[0].get_data()
    turn = (azimuth > -180) & (azimuth <= 180)
    assert axes.get_xlim() == (180, -180)
    assert azimuth[turn][density[turn].argmax()] == pytest.approx(40, abs=3)
    assert np.trapezoid(density[turn], azimuth[turn]) == pytest.approx(1, abs=0.01)


def test_each_talker_has_a_close_up_that_peaks_at_it(scene, sphere_model):
    mixture = scene(60, 20) + scene(-110, 0, start=3)
    figure = plot.plot_posterior((mixture, RATE), sphere_model, LocateOptions(sources=2))
    peaks = []
    for axes in figure.axes[1:3]:
        density, (left, right, bottom, top) = axes.images[0].get_array(), axes.images[0].get_extent()
        up, along = (np.array(np.unravel_index(density.argmax(), density.shape)) + 0.5) / density.shape
        peaks.append(unit(left + along * (right - left), bottom + up * (top - bottom)))
    assert arc_deg(unit([60, -110], [20, 0])[:, None], np.array(peaks)).min(axis=1).max() < 10


def test_no_source_is_a_picture_that_says_so(arc_model, sphere_model):
    hiss = np.random.default_rng(0).normal(size=(RATE, 2)) / 100, RATE
    assert "no sound has a direction" in texts(plot.plot_posterior(hiss, sphere_model))
    assert "no sound has a direction" in texts(plot.plot_track(hiss, arc_model, LocateOptions(window_s=0.25)))
    with pytest.raises(UsageError, match="--window"):
        plot.plot_track(hiss, arc_model, LocateOptions())


def test_a_track_across_180_degrees_leaves_by_one_edge_and_enters_by_the_other():
    path = [(160, ()), (175, ()), (-170, ("held",)), (-155, ())]
    rows = [Location(n, n + 1, 1, azimuth, 0, 10, 0, -20, notes) for n, (azimuth, notes) in enumerate(path)]
    line, heard, held = track_figure(rows, on_arc=False, tracked=True).axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), [160, 175, 190, np.nan, -185, -170, -155])
    assert (list(heard.get_ydata()), list(held.get_ydata())) == ([160, 175, -155], [-170])


def test_the_rim_of_a_radius_is_that_far_from_its_centre():
    rim = unit(*style.circle(170, 60, 20))
    np.testing.assert_allclose(arc_deg(rim, unit(170, 60)), 20)
    reach = style.azimuth_reach_deg(np.array([60, 60]), np.array([20, 40]))
    np.testing.assert_allclose(reach, [style.circle(0, 60, 20)[0].max(), 180], atol=0.01)


def test_an_arc_embeds_as_a_curve_in_order(arc):
    labels = np.loadtxt(arc / "labels.csv", delimiter=",", skiprows=1, usecols=(0, 1), dtype=str)
    azimuth = labels[labels[:, 0].argsort(), 1].astype(float)
    assert spearmanr(embedded(arc)[:, 1], azimuth).statistic > 0.98


def test_a_patch_embeds_as_a_surface_in_order(tmp_path):
    takes(tmp_path, 7, (-45, 45), (-30, 20))
    names = sorted(path.stem for path in tmp_path.glob("*.wav"))
    azimuth, elevation = np.array([name[2:].split("_el") for name in names], float).T
    points = embedded(tmp_path)
    assert spearmanr(points[:, 1], azimuth).statistic > 0.9
    assert spearmanr(points[:, 2], elevation).statistic > 0.8


@pytest.mark.parametrize("clockwise", [False, True])
def test_a_sofa_file_embeds_in_order_of_its_own_directions(tmp_path, kemar, clockwise):
    front = kemar.select((np.abs(kemar.doa[:, 2]) < 1e-6) & (kemar.doa[:, 0] > 0.1))
    azimuth = angles(front.doa)[0]
    path = write_sofa(tmp_path / "arc.sofa", -azimuth if clockwise else azimuth, Data_IR=front.ir)
    dots = plot.plot_manifold(path, clockwise=clockwise).axes[0].collections[-1]
    assert spearmanr(dots._offsets3d[1], azimuth).statistic > 0.98
    assert np.asarray(dots.get_array()) == pytest.approx(azimuth, abs=1e-3)


def test_a_dense_head_is_sampled(monkeypatch):
    monkeypatch.setattr("binloc.plots.manifold.MOST_TAKES", 60)
    assert "kemar: 60 takes" in texts(plot.plot_manifold("kemar"))


def test_the_command_draws_the_built_in_head(binloc):
    done = binloc("plot", "manifold", "kemar", "-o", "-")
    assert (done.status, done.stderr, done.stdout[:4]) == (0, "", PNG)


def test_a_sofa_file_takes_no_labels_or_company(arc):
    for inputs, labels in [("kemar", arc / "labels.csv"), (["kemar", arc], None)]:
        with pytest.raises(UsageError, match="give it alone"):
            plot.plot_manifold(inputs, labels=labels)


def test_too_few_takes_to_embed_are_refused(tmp_path):
    takes(tmp_path, 90, (-90, 90), (0, 0))
    with pytest.raises(BinlocError, match="only 3 takes"):
        embedded(tmp_path)


def test_errors_tell_held_from_not_held_and_missed():
    trials = [
        Trial("a", 0, 1, 179, 0, -179, 0, 5),
        Trial("b", 0, 1, 30, 0, 10, 0, 5),
        Trial("c", 0, 1, -60, 0),
    ]
    places, shares = plot.plot_errors(trials).axes
    marks = {line.get_label(): line.get_xydata() for line in places.lines}
    np.testing.assert_allclose(marks["truth within the radius"], [[179, 2]])
    np.testing.assert_allclose(marks["truth beyond it"], [[30, -20]])
    np.testing.assert_allclose(marks["missed"], [[-60, 0]])
    assert shares.lines[0].get_ydata()[-1] == pytest.approx(200 / 3)
    assert "1 missed" in texts(plot.plot_errors(trials[2:]))


def test_names_are_never_markup_whatever_matplotlibrc_says(recwarn):
    name = os.fsdecode(b"$\\frac{$ <b>\xff\x01") + "日é"
    with matplotlib.rc_context({"text.usetex": True}):
        figure = plot.plot_errors([Trial("a", 0, 1, 0, 0)], name)
        picture = encoded(figure, "svg")
    assert figure.get_suptitle().startswith("$\\frac{$ <b>\\udcff\\x01\\u65e5é")
    assert ElementTree.fromstring(picture).tag.endswith("svg")
    assert not recwarn.list


@pytest.mark.parametrize(("suffix", "start"), [("PNG", PNG), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_the_suffix_picks_the_format_and_the_bytes_repeat(tmp_path, monkeypatch, suffix, start):
    paths = [tmp_path / f"{n}.{suffix}" for n in range(2)]
    for day, path in enumerate(paths):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(day * 86400))
        plot.save_figure(plot.plot_errors([Trial("a", 0, 1, 0, 0)]), path)
    assert paths[0].read_bytes().startswith(start)
    assert paths[0].read_bytes() == paths[1].read_bytes()


@pytest.mark.parametrize("kind", ["cues", "posterior", "track", "turns", "manifold", "errors"])
def test_each_command_draws(binloc, arc, arc_model, kind):
    labelled = [arc, "--labels", arc / "labels.csv"]
    arguments = {
        "cues": ["-"],
        "posterior": ["-", "-m", arc_model],
        "track": ["-", "-m", arc_model, "--window", 0.1, "--track"],
        "turns": ["-", "-m", arc_model],
        "manifold": labelled,
        "errors": [*labelled, "-m", arc_model],
    }
    done = binloc("plot", kind, *arguments[kind], "-o", "-", "-q", stdin=min(arc.glob("*.wav")).read_bytes())
    assert (done.status, done.stderr, done.stdout[:4]) == (0, "", PNG)


def test_each_model_has_a_line_against_a_column():
    trials = {
        name: [
            Trial("a", 0, 1, 0, 0, x, 0, 5, x, columns={"snr": snr}) for snr, x in (("10", low), ("-5", 8))
        ]
        for name, low in (("one", 1), ("two", 2))
    }
    trials["two"].append(Trial("b", 0, 1, 0, 0, columns={"snr": "-5"}))
    errors, misses = plot.plot_errors(trials, by="SNR").axes
    assert [line.get_label() for line in errors.lines] == ["one", "two"]
    assert errors.lines[1].get_xydata() == pytest.approx(np.array([[-5, 8], [10, 2]]), abs=0.1)
    assert [list(line.get_ydata()) for line in misses.lines] == [[0, 0], [50, 0]]


def test_turns_are_bars_beside_seats(scene, arc_model):
    sound = np.concatenate([scene(50, seconds=3), scene(-40, seconds=3), np.zeros((RATE, 2))])
    timeline, seats = plot.plot_turns((sound, RATE), arc_model, sources=2).axes
    assert timeline.get_xlim() == (0, 7)
    spans_s = [
        np.concatenate([bar.vertices[:, 0] for bar in row.get_paths()]) for row in timeline.collections
    ]
    azimuths = [np.degrees(text.get_position()[0]) for text in seats.texts]
    drawn = sorted(
        (each.min(), each.max(), azimuth / 10) for each, azimuth in zip(spans_s, azimuths, strict=True)
    )
    assert np.array(drawn) == pytest.approx(np.array([[0, 3, 5], [3, 6, -4]]), abs=0.6)


def test_bad_outputs_are_refused(binloc, tmp_path, scene):
    take = tmp_path / "take.png"
    soundfile.write(take, scene(0), RATE, format="WAV")
    done = binloc("plot", "cues", take, "-o", take)
    assert (done.status, take.read_bytes()[:4]) == (2, b"RIFF")
    with pytest.raises(UsageError, match=r"\.png, \.svg or \.pdf"):
        plot.format_of("cues.jpg")


def test_without_matplotlib_help_works_and_plots_name_the_extra():
    script = (
        "import sys; sys.modules['matplotlib'] = None; from binloc.__main__ import main; sys.exit(main())"
    )
    helped, refused = (
        subprocess.run([sys.executable, "-c", script, "plot", *rest], capture_output=True, text=True)
        for rest in (["--help"], ["cues", "take.wav", "-o", "cues.png"])
    )
    assert (helped.returncode, refused.returncode) == (0, 1)
    assert 'pip install ".[plot]"' in refused.stderr


def test_without_scikit_learn_the_manifold_names_the_extra(arc, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(BinlocError, match=r"scikit-learn.*\[plot\]"):
        embedded(arc)
