import io
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from binloc.batch.inputs import find_inputs
from binloc.errors import BinlocError, UsageError
from binloc.steps.extract import extract


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.touch()


def paths(*arguments, **options):
    return [found.path for found in find_inputs(*arguments, **options)]


def test_folders_are_searched_in_sorted_order_without_their_clutter():
    touch("t/c.wav", "t/b/x.FLAC", "t/a.Wav", "t/._a.wav", "t/.cache/y.wav", "t/notes.txt", "t/d.wav/z.wav")
    found = find_inputs(["./t/"])
    assert [str(f.relative) for f in found] == ["a.Wav", "b/x.FLAC", "c.wav", "d.wav/z.wav"]
    assert [f.path for f in found] == [f"./t/{f.relative}" for f in found]


def test_named_files_stay_as_given_even_if_missing():
    found = find_inputs([Path("z/lost.wav"), "-", ".odd.dat"])
    expected = [("z/lost.wav", "lost.wav"), ("-", "-"), (".odd.dat", ".odd.dat")]
    assert [(f.path, str(f.relative)) for f in found] == expected


def test_feature_files_count_unless_their_audio_is_beside_them():
    touch("t/both.h5", "t/damaged.h5")
    soundfile.write("t/both.WAV", np.zeros((2000, 2)), 16000)
    extract("t/both.WAV", "t/alone.h5")
    with h5py.File("t/foreign.h5", "w") as foreign:
        foreign["x"] = 1
    assert paths(["t"]) == ["t/alone.h5", "t/both.WAV", "t/damaged.h5"]
    assert paths(["t"], features=False) == ["t/both.WAV"]


def test_links_are_followed_but_not_round_a_loop():
    touch("t/a.wav", "elsewhere/b.wav")
    for name, target in {"t/loop": ".", "t/more": "../elsewhere", "t/broken.wav": "lost"}.items():
        os.symlink(target, name)
    assert paths(["t"]) == ["t/a.wav", "t/broken.wav", "t/more/b.wav"]


def test_a_fifo_is_read_only_if_it_is_named():
    touch("t/a.wav")
    os.mkfifo("t/pipe.wav")
    os.mkfifo("t/pipe.h5")
    assert paths(["t", "t/pipe.wav"]) == ["t/a.wav", "t/pipe.wav"]


def test_inputs_are_one_path_or_any_collection_of_them():
    touch("t/a.wav")
    for inputs in (Path("t"), ["t"], {"t"}, Path("t").glob("*.wav"), np.array(["t"]), b"t"):
        assert paths(inputs) == ["t/a.wav"]
    for inputs in (None, [["t"]], [np.zeros((9, 2)), 16000]):
        with pytest.raises(UsageError, match="give paths"):
            paths(inputs)


def test_an_unreadable_folder_stays_in_the_list_to_fail_by_name(monkeypatch):
    touch("t/locked/a.wav", "t/z.wav")
    listdir = os.listdir

    def guarded(path):  # Permissions would not stop root.
        if path == "t/locked":
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", guarded)
    assert paths(["t"]) == ["t/locked", "t/z.wav"]


def test_an_empty_folder_is_a_warning_unless_nothing_else_is_found(caplog):
    touch("empty/notes.txt")
    assert paths(["empty", "a.wav"]) == ["a.wav"]
    assert "empty: holds no audio" in caplog.text
    with pytest.raises(BinlocError, match="empty: holds no audio"):
        paths(["empty"])


@pytest.mark.parametrize(("names", "files_from"), [([], None), (["-", "-"], None), (["-"], "-")])
def test_no_input_or_stdin_twice_is_wrong_usage(names, files_from):
    with pytest.raises(UsageError):
        paths(names, files_from)


@pytest.mark.parametrize(
    "content",
    [
        b"a b.wav\nt\n-",
        b"\xef\xbb\xbfa b.wav\r\n\r\nt\r\n-\r\n",
        b"a b.wav\0t\0-\0",
        "a b.wav\r\nt\r\n-\r\n".encode("utf-16"),
    ],
)
def test_lists_as_programs_write_them(content):
    touch("t/c.wav")
    Path("list").write_bytes(content)
    assert paths(["first.wav"], "list") == ["first.wav", "a b.wav", "t/c.wav", "./-"]


def test_a_list_that_is_missing_empty_or_sound_is_refused():
    touch("empty")
    soundfile.write("a.wav", np.zeros((9, 2)), 16000)
    for name, cause in {"lost": "cannot read", "empty": "holds no", "a.wav": "not a list"}.items():
        with pytest.raises(BinlocError, match=f"{name}: .*{cause}"):
            paths([], name)


@given(st.lists(st.binary(max_size=9).map(lambda name: b"x" + name.replace(b"\0", b"")), min_size=1))
def test_any_name_survives_a_nul_separated_list_on_stdin(names):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\0".join([*names, b""]))))
        assert [os.fsencode(path) for path in paths([], "-")] == names
