import csv
import io
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from binloc.errors import BinlocError, UsageError
from binloc.io.outputs import refuse_terminal, replacing
from binloc.io.ownership import refuse_overwrite
from binloc.io.tables import csv_text

HEADER = "file,start,end,source,azimuth,elevation,radius,lateral,level,note\n"
WRITER = """
import sys
from binloc.io.outputs import replacing
with replacing(sys.argv[1], "table") as temporary:
    temporary.write_text("new")
    print("written", file=sys.stderr, flush=True)
    sys.stdin.read()
"""


def write(path, text="new"):
    with replacing(path, "table") as temporary:
        temporary.write_text(text)


def paused_writer(path):
    command = [sys.executable, "-c", WRITER, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stderr.readline() == b"written\n"
    return process


def test_the_output_appears_only_at_the_end_in_a_new_folder(tmp_path):
    target = tmp_path / "a/b" / ("x" * 250)
    with replacing(target, "table") as temporary:
        temporary.write_text("new")
        assert temporary.parent == target.parent and temporary.name.startswith(".")
        assert not target.exists()
    assert list(target.parent.iterdir()) == [target]
    assert target.read_text() == "new"


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit, BrokenPipeError])
def test_a_failure_leaves_the_earlier_output_and_nothing_else(tmp_path, error):
    write(tmp_path / "out", HEADER)
    with pytest.raises(error), replacing(tmp_path / "out", "table") as temporary:
        temporary.write_text("half")
        raise error
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", HEADER)]


def test_permissions_follow_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        write(tmp_path / "out")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o640


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o666])
def test_a_replaced_output_keeps_its_permissions_and_gets_a_new_time(tmp_path, mode):
    write(target := tmp_path / "out", HEADER)
    target.chmod(mode)
    os.utime(target, (0, 0))
    with replacing(target, "table") as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == mode | stat.S_IWUSR
    assert stat.S_IMODE(target.stat().st_mode) == mode
    assert target.stat().st_mtime > 0


@given(st.lists(st.lists(st.text('a,"\r\n é'), min_size=2, max_size=3)))
def test_any_name_stays_in_its_row(rows):
    assert list(csv.reader(io.StringIO(csv_text(rows), newline=""))) == rows


def test_a_target_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(BinlocError, match="is a folder"):
        write(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(BinlocError, match=r"file/out: cannot be written \("):
        write(tmp_path / "file/out")


def test_a_symbolic_link_is_followed_and_kept(tmp_path):
    (tmp_path / "link").symlink_to("elsewhere/real")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "elsewhere/real").read_text() == "new"


def test_a_fifo_is_written_to_and_kept(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(fifo.read_text)
        write(fifo)
    assert received.result() == "new" and fifo.is_fifo()


@pytest.mark.parametrize("target", ["-", "/dev/fd/1"])
def test_redirected_standard_output_is_appended_to(tmp_path, target):
    (log := tmp_path / "log").write_text("old ")
    with log.open("ab") as stdout:
        subprocess.run([sys.executable, "-c", WRITER, target], input=b"", stdout=stdout, check=True)
    assert log.read_text() == "old new"


def test_what_a_killed_writer_left_is_swept_and_a_running_one_is_not_disturbed(tmp_path):
    with paused_writer(tmp_path / "slow") as running, paused_writer(tmp_path / "killed") as killed:
        killed.send_signal(signal.SIGKILL)
        killed.wait()
        assert len(os.listdir(tmp_path)) == 2
        write(tmp_path / "next")
        running.stdin.close()
    assert sorted(os.listdir(tmp_path)) == ["next", "slow"]


def test_temporary_files_of_other_machines_are_swept_only_when_old(tmp_path):
    old, recent = (tmp_path / f".binloc-00000000-1-{digit * 12}.tmp" for digit in "01")
    old.touch(), recent.touch()
    os.utime(old, (0, 0))
    write(tmp_path / "out")
    assert recent.exists() and not old.exists()


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_protected_under_any_name(tmp_path, link):
    (source := tmp_path / "take.wav").touch()
    write(tmp_path / "other", HEADER)
    link(source, tmp_path / "alias")
    refuse_overwrite(
        [tmp_path / "other", tmp_path / "new", "-"], "table", [source, tmp_path / "missing", "-"]
    )
    with pytest.raises(UsageError, match=r"alias: .* input .*take\.wav"):
        refuse_overwrite([tmp_path / "other", tmp_path / "alias"], "table", [source])


def test_binary_output_is_kept_off_a_terminal(monkeypatch):
    controller, terminal = os.openpty()
    with open(controller, "rb"), open(terminal, "w") as stdout:
        monkeypatch.setattr(sys, "stdout", stdout)
        refuse_terminal("out.h5")
        with pytest.raises(UsageError, match="terminal"):
            refuse_terminal("-")
