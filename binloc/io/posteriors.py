"""The posterior file: one map for each source heard in each window."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from binloc.core.answers.location import Location
from binloc.core.answers.posterior import map_axes
from binloc.core.space.region import Region
from binloc.io import hdf5
from binloc.io.outputs import whole_or_partial
from binloc.io.ownership import is_stream

_COLUMNS = {"file_index": np.int64, "start_s": np.float64, "end_s": np.float64, "source": np.int64}


@contextmanager
def writing_posteriors(
    name: str, region: Region, complete: Callable[[], bool]
) -> Iterator[Callable[[str, Sequence[Location]], None]]:
    """Yield a function that adds one input's next locations, to a file as `whole_or_partial` keeps it."""
    azimuth_deg, elevation_deg = map_axes(region)
    names: dict[str, int] = {}
    draft = (
        nullcontext(name) if is_stream(name) else whole_or_partial(name, "posterior", complete, _inputs_of)
    )
    with draft as path, hdf5.writing(path, "posterior") as file, ExitStack() as stack:
        maps = stack.enter_context(
            hdf5.appending(file, "probability", (len(elevation_deg), len(azimuth_deg)))
        )
        columns = [stack.enter_context(hdf5.appending(file, key, (), kind)) for key, kind in _COLUMNS.items()]

        def add(name: str, rows: Sequence[Location]) -> None:
            index = names.setdefault(name, len(names))
            for row in rows:
                if row.posterior is not None:
                    maps.append(row.posterior.probability[None])
                    for column, value in zip(
                        columns, (index, row.start_s, row.end_s, row.source), strict=True
                    ):
                        column.append(np.array([value]))

        yield add
        hdf5.write_array(file, "azimuth_deg", azimuth_deg)
        hdf5.write_array(file, "elevation_deg", elevation_deg)
        hdf5.write_array(file, "files", np.array([os.fsencode(name) for name in names] or [b""]))


def _inputs_of(posteriors: Path) -> list[str]:
    with hdf5.reading(posteriors) as file:
        return [os.fsdecode(name) for name in file["files"] if name]
