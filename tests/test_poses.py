import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from binloc import Label, Pose, RenderOptions, SceneSource, info, locate, render, render_scene
from binloc.errors import BinlocError, UsageError
from binloc.io.poses import read_pose
from binloc.steps.poses import Poses, check_span


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "text",
    [
        "time,yaw\n0,10\n1.5,-20\n",
        "t\theading\tbattery\n0\t10\tok\n1.5\t340\tok\n",
        "IMU log\n\nTimestamp;Yaw (deg);Pitch;Roll\n0;10;0;0\n1,5;-20,0;0;0\n",
        "yaw,time_ms\n10,0\n# paused\n-20,1500\n",
        "time,yaw\n0:00,10\u00b0\n1.500 s,\u221220\u00b0\n",
    ],
)
def test_logs_as_people_save_them(tmp_path, text):
    pose = read_pose(saved(tmp_path / "log.csv", text))
    assert pose.at([0, 0.5, 1.5]) == pytest.approx(np.array([[10, 0, 0], [0, 0, 0], [-20, 0, 0]]))


def test_clockwise_negates_only_the_yaw(tmp_path):
    log = saved(tmp_path / "log.csv", "time,roll,yaw\n-1,5,30\n")
    assert read_pose(log, clockwise=True).at(0).tolist() == [-30, 0, 5]


def test_a_repeated_time_is_a_jump():
    pose = Poses([[0, 0], [1, 0], [1, 90], [2, 90]]).of("any")
    assert (np.diff(pose.time_s) > 0).all()
    assert pose.at([0.99, 1.01])[:, 0].tolist() == [0, 90]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(-170, 170), min_size=1, max_size=30), st.sampled_from([0, 180]))
def test_wrapping_changes_nothing(turns, low):
    yaw = np.cumsum([0, *turns])
    time_s = np.arange(len(yaw)) / 10
    pose = Poses(np.c_[time_s, (yaw + low) % 360 - low]).of("any")
    assert pose.at(time_s)[:, 0] == pytest.approx(yaw)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,yaw\n0,10\n2,20\n1,30\n", "line 4: the time runs backward"),
        ("time,yaw\n1700000000.5,10\n", "line 2: .* clock time"),
        ("time,yaw\n14:03:22,10\n", "line 2: .* clock time"),
        ("time,yaw\n2026-01-02T14:03:22,10\n", "line 2: .* clock time"),
        ("time,yaw\n" + "".join(f"{10 * n},{n}\n" for n in range(60)), "line 3: .* milliseconds"),
        ("time,yaw\n0,0.1\n1,-1.2\n", "line 3: .* radians"),
        ("time,yaw_rad\n0,0.1\n", "line 1: .* radians"),
        ("time,yaw (cw)\n0,10\n", "--clockwise"),
        ("time,yaw,imu_pitch\n0,10,20\n", "may be the pitch"),
        ("time,yaw\n0,10\n1,nan\n", "line 3: the yaw is nan"),
        ("time,yaw\n0,10\n1\n", "line 3: the yaw is empty"),
        ("time,yaw\n0,5,10\n", "line 2: has more cells"),
        ("time,yaw\n", "no rows"),
    ],
)
def test_bad_logs_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(BinlocError, match=message):
        read_pose(saved(tmp_path / "log.csv", text))


@pytest.mark.parametrize("rows", [[], [0, 30], [[0], [1]], [[0, 1], [2]], {"yaw": 3}])
def test_rows_of_another_shape_are_refused(rows):
    with pytest.raises(UsageError, match="rows of time,yaw"):
        Poses(rows)


def test_a_folder_is_matched_by_name(tmp_path):
    for yaw, name in enumerate(["a.csv", "day1/a.csv", "day1/b.pose.csv", "c.csv", "c.txt"]):
        saved(tmp_path / name, f"time,yaw\n0,{yaw}\n")
    poses = pickle.loads(pickle.dumps(Poses(tmp_path)))
    assert len(poses.files) == 5
    assert [poses.of(name).at(0)[0] for name in ("x/A.wav", "x/day1/a.h5", "day1/b.flac")] == [0, 1, 2]
    with pytest.raises(BinlocError, match="has no pose log"):
        poses.of("day2/b.wav")
    with pytest.raises(BinlocError, match="could be"):
        poses.of("c.wav")


@pytest.mark.parametrize(
    ("times_s", "message"), [([0, 4000], "milliseconds"), ([20, 24], "clock time"), ([0, 2], "whole log")]
)
def test_sound_outside_the_log_is_refused(times_s, message):
    check_span(Poses([[0.2, 0], [3.7, 30]]).of("a.wav"), "a.wav", 4)
    with pytest.raises(BinlocError, match=f"a.wav: lasts 4 s.*{message}"):
        check_span(Poses(np.c_[times_s, [0, 30]]).of("a.wav"), "a.wav", 4)


def test_turning_the_head_is_turning_the_source_the_other_way():
    options = RenderOptions(snr_db=np.inf, rate_hz=16000)
    dry = np.random.default_rng(0).normal(0, 0.05, 8000), 16000
    still = render("kemar", dry, azimuth_deg=-30, options=options)
    for yaw, clockwise in (72, False), (-72, True):
        turned = replace(options, pose=[[0, yaw], [1, yaw]], clockwise=clockwise)
        take = render("kemar", dry, azimuth_deg=42, options=turned)
        assert take.azimuth_deg == 42
        assert take.samples == pytest.approx(still.samples, abs=1e-5)


def test_a_scenes_truth_stays_in_the_room(arc_model):
    dry = np.random.default_rng(0).normal(0, 0.05, 32000), 16000
    options = RenderOptions(rate_hz=16000, rt60_s=0.2, pose=[[0, 0], [0.9, 0], [1.1, 60], [2, 60]])
    scene = render_scene("kemar", [SceneSource(dry, 0, 22)], options=options)
    assert scene.labels == [Label("array", 22, 0, 0, 2)]
    rows = locate((scene.samples, 16000), arc_model, window_s=0.5)
    assert [rows[0].azimuth_deg, rows[3].azimuth_deg] == pytest.approx([22, -38], abs=6)


def test_rendered_noise_follows_the_log_and_never_replaces_it(binloc, tmp_path):
    log = saved(tmp_path / "log.csv", "time,yaw,pitch\n0,0,0\n1.5,20,70\n")
    line = "render", "kemar", "--azimuth", 0, "--rate", 8000, "--room", 1, "--pose", log
    assert "from any measured direction" in binloc(*line, "-o", tmp_path / "a.wav").stderr
    assert info(tmp_path / "a.wav")["duration_s"] == pytest.approx(1.5, abs=0.05)
    assert "pose log spans 0 to 1.5 s" in binloc(*line, "--duration", 5, "-o", tmp_path / "b.wav").stderr
    assert binloc(*line, "-o", log).status
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.wav", "log.csv"]
    assert log.read_text().startswith("time")


def test_a_pose_may_hold_lists():
    assert Poses(Pose([0, 2], [[0, 0, 0], [40, 10, 0]])).of("any").at(1).tolist() == [20, 5, 0]


@pytest.mark.parametrize(
    "pose",
    [Pose([0, 1], [0, 40]), Pose([1, 0], np.zeros((2, 3))), Pose([0], [[np.nan, 0, 0]]), Pose("soon", [])],
)
def test_a_malformed_pose_is_refused(pose):
    with pytest.raises(UsageError, match="angles_deg"):
        Poses(pose)
