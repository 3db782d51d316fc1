"""Training on thousands of directions, cross-validation included."""

from collections.abc import Iterator
from pathlib import Path

import costs
import h5py
import numpy as np
import scenes
import soundfile
from commands import TRAIN
from markdown_report import Row, Table
from material import Material, labels_of

from binloc.core.simulation.responses import Responses
from binloc.core.space.directions import angles, unit

_LOWEST_DEG = -40  # KEMAR was measured no lower.
_TAKE_S = 0.5


def growth(material: Material) -> Table:
    most = material.sizes.directions

    def rows() -> Iterator[Row]:
        for kind, measure in (("SOFA file", _from_sofa), (f"{_TAKE_S:g} s takes", _from_takes)):
            for count in (most // 4, most // 2, most):
                cost = measure(material, count)
                yield kind, count, cost.cpu_s, 1000 * cost.cpu_s / count, cost.peak_bytes / costs.MIB

    caption = "`train` with `-j 1`, on even directions that each have KEMAR's nearest response."
    columns = ("input", "directions", "CPU s", "ms a direction", "MiB")
    return Table(caption, columns, rows())


def _from_sofa(material: Material, count: int) -> costs.Cost:
    head, path = _dense_head(count, 48000), material.root / f"dense-{count}.sofa"
    with h5py.File(path, "w") as file:
        file.attrs.update(Conventions="SOFA", SOFAConventions="SimpleFreeFieldHRIR", DataType="FIR")
        file["Data.IR"], file["Data.SamplingRate"] = head.ir, [head.rate_hz]
        file.create_dataset("SourcePosition", data=head.doa).attrs["Type"] = "cartesian"
    return costs.of_process([*costs.BINLOC, "train", path, "-j", 1, "-o", path.with_suffix(".h5")])


def _from_takes(material: Material, count: int) -> costs.Cost:
    head, random = _dense_head(count, 16000), np.random.default_rng(0)
    with material.scratch() as scratch:
        folder = Path(scratch, "takes")
        folder.mkdir()
        for index, ir in enumerate(head.ir):
            take = scenes.looped(random.normal(0, 0.05, round(_TAKE_S * head.rate_hz)), ir)
            soundfile.write(folder / f"{index}.wav", take, head.rate_hz)
        directions = enumerate(zip(*angles(head.doa), strict=True))
        lines = (f"{index}.wav,{azimuth:.2f},{elevation:.2f}\n" for index, (azimuth, elevation) in directions)
        labels_of(folder).write_text("file,azimuth,elevation\n" + "".join(lines))
        return TRAIN.run(material, folder, "sphere")


def _dense_head(count: int, rate_hz: int) -> Responses:
    """A golden-angle spiral of directions, each with the nearest measured response."""
    heights = np.linspace(np.sin(np.radians(_LOWEST_DEG)), 1, count, endpoint=False)
    doa = unit(np.arange(count) * 180 * (3 - np.sqrt(5)), np.degrees(np.arcsin(heights)))
    kemar = scenes.head(rate_hz)
    ir = kemar.ir[np.argmax(doa @ kemar.doa.T, axis=1)]
    # Real measurements never repeat exactly, and `train` refuses two directions for one sound.
    noise = np.random.default_rng(0).standard_normal(ir.shape, np.float32)
    return Responses(ir + 0.01 * ir.std() * noise, doa, rate_hz)
