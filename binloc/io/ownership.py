"""An output replaces only an empty file, or one that binloc wrote as the same kind of output.

Every writer applies the rule, through `outputs.replacing`. Commands also apply it before they start work.

HDF5 is known by its `format` attribute, and a file too damaged to show that is kept. Tables are known by
their header or first keys, audio by the layout of its chunks, pictures by the creator in their metadata, and
label sheets by rows that name only what `render` made. A suffix that names no format, such as .txt, is free,
except for pictures and audio.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from binloc.errors import BinlocError, UsageError
from binloc.io import formats
from binloc.io.source import STANDARD_STREAM, PathLike

# Holds any header, and the metadata and index that end a PDF.
_END_BYTES = 1 << 16


class Kind(NamedTuple):
    """What messages call an output, the well-known suffixes that fit it, and whether a file is one."""

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path], bool]


def _marked(*patterns: bytes) -> Callable[[Path], bool]:
    """Whether a file, with its middle left out, starts with one of the patterns."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            ends = file.read(_END_BYTES)
            file.seek(max(len(ends), path.stat().st_size - _END_BYTES))
            ends += file.read(_END_BYTES)
        return any(re.match(pattern, ends, re.DOTALL) for pattern in patterns)

    return recognises


def _lined(pattern: bytes) -> Callable[[Path], bool]:
    """Whether every line of a file matches, so that a name or a remark typed anywhere protects it."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            lines = iter(lambda: file.readline(_END_BYTES), b"")
            return all(re.fullmatch(pattern + rb"\n", line) for line in lines)

    return recognises


def _hdf5(kind: str) -> Kind:
    def recognises(path: Path) -> bool:
        import h5py  # Late, since it takes longer to load than a short clip takes to locate.

        try:
            with h5py.File(path, "r", locking=False) as file:
                return bytes(file.attrs["format"]) == f"binloc {kind}".encode()
        except Exception:  # Whatever stops h5py, the file has not shown itself to be ours.
            return False

    return Kind(formats.KIND_NAMES[kind], (".h5", ".hdf5"), recognises)


def _is_rendered_sheet(path: Path) -> bool:
    """People write sheets just like ours, so one is known by the sounds that it labels."""
    with path.open(encoding="utf-8", errors="surrogateescape") as rows:
        if not re.fullmatch(r"file,azimuth( \(deg\))?,elevation(,start,end)?\n", rows.readline(_END_BYTES)):
            return False
        names = {row.partition(",")[0].strip('"').removeprefix("./") for row in rows}
    return all(
        (
            Path(name).stem + formats.TRUTH_SUFFIX == path.name
            or re.fullmatch(r"az[-+][\d.]{5}_el[-+][\d.]{4}\.wav", name)
        )
        and may_replace(path.parent / name, "sound")
        for name in names
    )


_is_table = _marked(
    rb"file,start,end,[\w,]+,radius,[\w,]+,note(,output)?\r?\n",
    rb"file,start,end,true_azimuth,[\w,]+,error,note,([^\n]*,)?model\n",
    # Scores by model and condition, in CSV, text and JSON.
    rb"model,[^\n]*\b(radius_held(_high)?,extra|talkers,talkers_found)\n",
    rb"model  [^\n]* (front_back +radius_held|talkers +talkers_found)\n",
    rb'\[?\{"model": [^\n]*"sources": \d+, "missed": \d+, "mean_error": ',
    rb'\[?\{("model": [^\n]*)?"speech": [\d.]+, "diarization_error": ',
    rb"true speech +[\d.]+ seconds\s+diarization error ",
    rb'\{"file": "[^\n]*", "start": [^\n]*, "lateral": [^\n]*, "modes": ',
    rb'\{"sources": \d+, "missed": ',
    rb"sources +\d+\s+missed +\d+\s+extra answers ",
)
_TIME, _DIRECTION = rb"\d+\.\d{3}", rb"azimuth -?\d+, elevation -?\d+"
_is_rttm = _lined(rb"SPEAKER \S+ 1 %b %b <NA> <NA> source\d+ <NA> <NA>" % (_TIME, _TIME))
_is_audacity = _lined(rb"%b\t%b\tsource\d+: %b" % (_TIME, _TIME, _DIRECTION))
_is_textgrid = _lined(
    rb' *(|File type = "ooTextFile"|Object class = "TextGrid"|tiers\? <exists>|class = "IntervalTier"'
    rb'|(item|intervals) \[\d*\]:|(intervals: )?size = \d+|name = "(source\d+|nobody)"'
    rb'|xm(in|ax) = %b|text = "(%b)?")' % (_TIME, _DIRECTION)
)
# Stereo floats, with just the chunks that `wav_writer` lays out.
_is_sound = _marked(
    rb"(RIFF....WAVEJUNK|RF64....WAVEds64)\x1c\0{3}.{28}fmt \x12\0{3}\x03\0\x02\0.{14}fact.{8}data"
)
# Straight from matplotlib, since a paper or a drawing that takes a figure in keeps the figure's metadata.
_SVG = rb'<\?xml version="1.0" encoding="utf-8" standalone="no"\?>\s+<!DOCTYPE svg [^>]*>\s+<svg [^>]*'
_PDF = rb"%PDF-1.4\n%\xac\xdc \xab\xba\n"
_is_picture = _marked(
    rb"\x89PNG.{8}IHDR.{21}tEXtSoftware\0binloc",
    _SVG + rb">.{,400}<dc:title>binloc<",
    _PDF + rb".*/Creator \(binloc\)",
    # Release 0.1 did not sign its figures, but made them 9 inches wide and left the date out.
    _SVG + rb'width="648pt".{,400}StillImage"/>\s+<dc:format>',
    _PDF + rb".*/MediaBox \[ 0 0 648 .*<< /Creator \(Matplotlib[^)]*\)\s/Producer \([^)]*\) >>",
)

KINDS = {
    **{kind: _hdf5(kind) for kind in formats.KIND_NAMES if kind and kind != "sofa"},
    "table": Kind("a table", (".csv", *formats.JSON_SUFFIXES), _is_table),
    "rttm": Kind("RTTM", (".rttm",), _is_rttm),
    "audacity": Kind("an Audacity label track", (".txt",), _is_audacity),
    "textgrid": Kind("a TextGrid", (".TextGrid",), _is_textgrid),
    "labels": Kind("a label sheet", (".csv",), _is_rendered_sheet),
    "sound": Kind("audio", (".wav",), _is_sound),
    "picture": Kind("a picture", formats.PICTURE_SUFFIXES, _is_picture),
}


def may_replace(path: Path, kind: str) -> bool:
    """Whether nothing is there, or an empty file, or an output of this kind."""
    try:
        return not path.stat().st_size or KINDS[kind].recognises(path)
    except FileNotFoundError, NotADirectoryError:
        return True
    except OSError as error:
        raise BinlocError(f"{path}: cannot be checked before it is replaced ({error.strerror}).") from error


def refuse_overwrite(outputs: Iterable[PathLike], kind: str, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output that is an input under any name, is another's file, or is named as another format."""
    names = [os.fspath(name) for name in outputs if name != STANDARD_STREAM]
    if existing := {identity: name for name in names if (identity := _identity(name))}:
        for path in filter(None, inputs):
            # The shell may have redirected standard input from the output.
            if (identity := _identity(0 if os.fspath(path) == STANDARD_STREAM else path)) in existing:
                raise UsageError(
                    f"{existing[identity]}: writing it would destroy the input {path}. Choose another output."
                )
    what, suffixes, _ = KINDS[kind]
    for name in names:
        if (suffix := Path(name).suffix).lower() in formats.WELL_KNOWN_SUFFIXES.difference(
            map(str.lower, suffixes)
        ):
            raise UsageError(
                f"{name}: binloc does not write {what} as {suffix}. End the name in {' or '.join(suffixes)}."
            )
        if not is_stream(name) and not may_replace(Path(name), kind):
            raise UsageError(
                f"{name}: is not {what} that binloc made, and would be destroyed. "
                "Choose another output, or remove the file first."
            )


def refuse_file(folder: PathLike) -> None:
    """Refuse a name for a folder of outputs that is a file's, or was surely meant for one."""
    name = os.fspath(folder)
    meant = name in ("", STANDARD_STREAM) or os.path.splitext(name)[1].lower() in formats.WELL_KNOWN_SUFFIXES
    if not os.path.isdir(name) and (meant or os.path.exists(name)):
        raise UsageError(f"{name or '-o'}: is not a folder; give -o a folder, old or new")


def is_stream(target: str) -> bool:
    """Whether an output is sent to, rather than replaced. A folder is refused."""
    if os.path.isdir(target) and target != STANDARD_STREAM:
        raise BinlocError(f"{target}: is a folder. Give the name of a file to write.")
    return target == STANDARD_STREAM or (os.path.exists(target) and not is_file(target))


def is_file(name: str) -> bool:
    """Whether a name means the same regular file in any process, and at a later time."""
    return not is_descriptor(name) and os.path.isfile(name)


def is_descriptor(name: str) -> bool:
    """Whether a name such as "-" or /dev/stdin means whatever the shell gave this process, file or pipe."""
    return name == STANDARD_STREAM or os.path.dirname(name) in ("/dev", "/dev/fd", "/proc/self/fd")


def _identity(path: PathLike | int) -> tuple[int, int] | None:
    """Device and inode of a regular file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
