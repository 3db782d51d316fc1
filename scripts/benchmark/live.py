"""How long a row takes to appear, when sound arrives on a pipe at the pace of a sound card; and a block."""

import csv
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median
from typing import IO, cast, get_args

import numpy as np
import soundfile
from costs import BINLOC
from markdown_report import Row, Table
from material import Coverage, Material

import binloc

_PERIOD_S = 0.01
_FRAME_BYTES = 4
# Start-up is measured elsewhere, so the sound waits for it.
_START_UP_S = 1
_BLOCK, _BLOCK_RATE_HZ = 1024, 48000


def latency(material: Material) -> Table:
    def rows() -> Iterator[Row]:
        for rate_hz in (16000, 48000):
            for coverage in get_args(Coverage):
                recording = material.recording("moving", material.sizes.live_s, rate_hz)
                delays_s = _delays_s(recording, material.model(coverage))
                yield rate_hz // 1000, coverage, 1000 * median(delays_s), 1000 * max(delays_s)

    caption = (
        "`locate - --window 0.25 --track`: from a window's last sample to its row, "
        f"with sound written every {1000 * _PERIOD_S:g} ms."
    )
    return Table(caption, ("kHz", "model", "median ms", "worst ms"), rows())


def blocks(material: Material) -> Table:
    def rows() -> Iterator[Row]:
        recording = material.recording("pair", material.sizes.live_s, _BLOCK_RATE_HZ)
        samples = soundfile.read(recording, dtype="float32")[0]
        for coverage, sources, turns in (
            ("arc", 1, False),
            ("sphere", 1, False),
            ("sphere", 2, False),
            ("sphere", 2, True),
        ):
            model = material.model(cast(Coverage, coverage))
            stream, shares = (
                binloc.Stream(model, _BLOCK_RATE_HZ, window_s=0.25, track=True, sources=sources),
                [],
            )
            for start in range(0, len(samples), _BLOCK):
                began = time.perf_counter()
                stream.push(samples[start : start + _BLOCK], yaw_deg=0.0 if turns else None)
                shares.append((time.perf_counter() - began) * _BLOCK_RATE_HZ / _BLOCK)
            yield (
                coverage,
                sources,
                "yes" if turns else "no",
                *(100 * np.quantile(shares, [0.5, 0.99])).tolist(),
                100 * mean(shares),
            )

    caption = f"`Stream.push`, tracking in 0.25 s windows: % of the time of {_BLOCK} samples at 48 kHz."
    return Table(caption, ("model", "talkers", "pose", "median", "99th percentile", "mean"), rows())


def _delays_s(recording: Path, model: Path) -> list[float]:
    command = [*BINLOC, "locate", "-", "-m", str(model), "--window", "0.25", "--track"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
        ThreadPoolExecutor(1) as thread,
    ):
        assert process.stdin and process.stdout
        began = time.perf_counter() + _START_UP_S
        feeding = thread.submit(_feed, process.stdin, recording, began)
        rows = csv.DictReader(line.decode() for line in process.stdout)
        delays_s = [time.perf_counter() - began - float(row["end"]) for row in rows]
    if process.returncode:
        sys.exit(f"error: {' '.join(command)} failed")
    feeding.result()
    return delays_s


def _feed(pipe: IO[bytes], recording: Path, began: float) -> None:
    """Write each period of sound at the moment when its last sample would have been recorded."""
    content, sound = recording.read_bytes(), soundfile.info(recording)
    header = len(content) - sound.frames * _FRAME_BYTES
    period = round(_PERIOD_S * sound.samplerate) * _FRAME_BYTES
    with pipe:
        pipe.write(content[:header])
        for count, start in enumerate(range(header, len(content), period), 1):
            pipe.flush()
            time.sleep(max(0, began + count * _PERIOD_S - time.perf_counter()))
            pipe.write(content[start : start + period])
