"""Every command that reads audio, as a command line and as a Python call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import costs
from material import Coverage, Material, labels_of
from scenes import Scene

import binloc
from binloc.steps.plot import plot_cues, save_figure


class Given(NamedTuple):
    """What a Python call works on."""

    sound: Path
    model: binloc.Model
    out: Path


@dataclass(frozen=True)
class Command:
    name: str
    scene: Scene
    line: str
    call: Callable[[Given], object]
    # Its long input is this many times shorter than the others', to keep the whole run short.
    slowness: int = 1

    @property
    def uses_model(self) -> bool:
        return "{model}" in self.line

    def long_s(self, material: Material) -> float:
        return material.sizes.long_s / self.slowness

    def run(
        self, material: Material, sound: Path, coverage: Coverage, *, piped: bool = False, jobs: int = 1
    ) -> costs.Cost:
        """The cost of a process of its own. `jobs` applies to a folder."""
        with material.scratch() as out:
            fields = {
                "sound": "-" if piped else sound,
                "labels": labels_of(sound),
                "model": material.model(coverage) if self.uses_model else None,
                "out": out,
                "features": "-" if piped else Path(out, "features" if sound.is_dir() else "features.h5"),
            }
            words = [word.format(**fields) for word in self.line.split()]
            words += ["-j", str(jobs)] if sound.is_dir() else []
            return costs.of_process([*costs.BINLOC, *words], material.sizes.runs, sound if piped else None)

    def run_here(self, material: Material, sound: Path, coverage: Coverage) -> costs.Cost:
        """The cost of a call in this process, with the model already loaded."""
        with material.scratch() as out:
            given = Given(sound, binloc.load_model(material.model(coverage)), Path(out))
            return costs.of_call(partial(self.call, given), material.sizes.runs)


def _locating(flags: str, scene: Scene, **options: Any) -> Command:
    return Command(
        f"locate {flags}".strip(),
        scene,
        f"locate {{sound}} -m {{model}} {flags}",
        lambda given: list(binloc.locate(given.sound, given.model, **options)),
    )


EXTRACT = Command(
    "extract",
    "still",
    "extract {sound} -o {features}",
    lambda given: binloc.extract(given.sound, given.out / "features.h5"),
)
TRAIN = Command(
    "train",
    "tour",
    "train {sound} --labels {labels} -o {out}/model.h5",
    lambda given: binloc.train(given.sound, labels=labels_of(given.sound)),
)
LOCATE = _locating("", "still")
WINDOWS = _locating("--window 1", "moving", window_s=1)
TRACK = _locating("--window 0.25 --track", "moving", window_s=0.25, track=True)
COUNT = _locating("--sources auto", "pair", sources="auto")
EVALUATE = Command(
    "evaluate",
    "still",
    "evaluate {sound} -m {model} --labels {labels}",
    lambda given: binloc.evaluate(given.sound, given.model, labels=labels_of(given.sound)),
)
DIARIZE = Command(
    "diarize", "pair", "diarize {sound} -m {model}", lambda given: binloc.diarize(given.sound, given.model)
)
SEPARATE = Command(
    "separate",
    "pair",
    "separate {sound} -m {model} --sources 2 -o {out}",
    lambda given: binloc.separate(given.sound, given.model, sources=2),
    slowness=10,
)
RENDER = Command(
    "render",
    "still",
    "render kemar {sound} --azimuth 30 -o {out}/rendered.wav",
    lambda given: binloc.render("kemar", given.sound, azimuth_deg=30),
    slowness=5,
)
INFO = Command("info", "still", "info {sound}", lambda given: binloc.info(given.sound))
PLOT = Command(
    "plot cues",
    "still",
    "plot cues {sound} -o {out}/cues.png",
    lambda given: save_figure(plot_cues(given.sound), given.out / "cues.png"),
)
ALL = (EXTRACT, TRAIN, LOCATE, WINDOWS, TRACK, COUNT, EVALUATE, DIARIZE, SEPARATE, RENDER, INFO, PLOT)
