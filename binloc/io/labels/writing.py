"""Writing a label sheet that reads back the same."""

import os
from collections.abc import Sequence
from pathlib import Path

from binloc.io.labels.label import Label, look_like_radians
from binloc.io.outputs import replacing
from binloc.io.tables import as_text, csv_text


def write_labels(path: str | os.PathLike[str], labels: Sequence[Label]) -> None:
    """Write the sheet atomically. Paths go in as they are, so give them relative to its folder."""
    timed = any(label.start_s is not None for label in labels)
    azimuth = "azimuth (deg)" if look_like_radians(labels) else "azimuth"
    rows = [["file", azimuth, "elevation", *(["start", "end"] if timed else [])]]
    for label in labels:
        numbers = [label.azimuth_deg, label.elevation_deg, *([label.start_s, label.end_s] if timed else [])]
        rows.append([as_text(label.path), *("" if x is None else f"{x + 0.0:.12g}" for x in numbers)])
    content = csv_text(rows).encode(errors="surrogateescape")
    # A sheet of someone's recordings cannot be told from one that they typed, but the same one loses nothing.
    if os.path.isfile(path) and Path(path).read_bytes() == content:
        os.utime(path)
        return
    with replacing(path, "labels") as temporary:
        temporary.write_bytes(content)
