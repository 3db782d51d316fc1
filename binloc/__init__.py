"""Tell where a sound came from, from two ears. See docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use: the command must set its process up before numpy is imported.
_HOMES = {
    "BinlocError": "errors",
    "UsageError": "errors",
    "Settings": "core.features.stft",
    "Model": "core.models.model",
    "LocateOptions": "core.answers.location",
    "Location": "core.answers.location",
    "load_model": "io.model",
    "save_model": "io.model",
    "extract": "steps.extract",
    "train": "steps.train",
    "locate": "steps.locate",
    "Localizer": "steps.locate",
    "Stream": "steps.stream",
    "evaluate": "steps.evaluate",
    "evaluate_answers": "steps.answers",
    "evaluate_turns": "steps.turn_scores",
    "diarize": "steps.diarize",
    "Diarizer": "steps.diarize",
    "separate": "steps.separate",
    "render": "steps.render",
    "render_file": "steps.render",
    "render_folder": "steps.render",
    "render_scene": "steps.scenes",
    "render_scene_file": "steps.scenes",
    "RenderOptions": "steps.staging",
    "Label": "io.labels",
    "Raw": "io.raw",
    "Pose": "core.space.pose",
    "read_pose": "io.poses",
    "SceneSource": "io.scenes",
    "info": "steps.info",
    **dict.fromkeys(("label_inputs", "read_labels", "write_labels"), "io.labels"),
}
__all__ = list(_HOMES)
# Not in `__all__`, since they need the extra `plot`.
_PLOTS = (
    "plot_cues",
    "plot_posterior",
    "plot_track",
    "plot_turns",
    "plot_manifold",
    "plot_errors",
    "save_figure",
)
_HOMES |= dict.fromkeys(_PLOTS, "steps.plot")

if TYPE_CHECKING:
    from binloc import gllim as gllim
    from binloc.core.answers.location import LocateOptions as LocateOptions
    from binloc.core.answers.location import Location as Location
    from binloc.core.features.stft import Settings as Settings
    from binloc.core.models.model import Model as Model
    from binloc.core.space.pose import Pose as Pose
    from binloc.errors import BinlocError as BinlocError
    from binloc.errors import UsageError as UsageError
    from binloc.io.labels import Label as Label
    from binloc.io.labels import label_inputs as label_inputs
    from binloc.io.labels import read_labels as read_labels
    from binloc.io.labels import write_labels as write_labels
    from binloc.io.model import load_model as load_model
    from binloc.io.model import save_model as save_model
    from binloc.io.poses import read_pose as read_pose
    from binloc.io.raw import Raw as Raw
    from binloc.io.scenes import SceneSource as SceneSource
    from binloc.steps.answers import evaluate_answers as evaluate_answers
    from binloc.steps.diarize import Diarizer as Diarizer
    from binloc.steps.diarize import diarize as diarize
    from binloc.steps.evaluate import evaluate as evaluate
    from binloc.steps.extract import extract as extract
    from binloc.steps.info import info as info
    from binloc.steps.locate import Localizer as Localizer
    from binloc.steps.locate import locate as locate
    from binloc.steps.plot import plot_cues as plot_cues
    from binloc.steps.plot import plot_errors as plot_errors
    from binloc.steps.plot import plot_manifold as plot_manifold
    from binloc.steps.plot import plot_posterior as plot_posterior
    from binloc.steps.plot import plot_track as plot_track
    from binloc.steps.plot import plot_turns as plot_turns
    from binloc.steps.plot import save_figure as save_figure
    from binloc.steps.render import render as render
    from binloc.steps.render import render_file as render_file
    from binloc.steps.render import render_folder as render_folder
    from binloc.steps.scenes import render_scene as render_scene
    from binloc.steps.scenes import render_scene_file as render_scene_file
    from binloc.steps.separate import separate as separate
    from binloc.steps.staging import RenderOptions as RenderOptions
    from binloc.steps.stream import Stream as Stream
    from binloc.steps.train import train as train
    from binloc.steps.turn_scores import evaluate_turns as evaluate_turns


def __getattr__(name: str) -> Any:
    if name == "gllim":
        return importlib.import_module("binloc.gllim")
    if name not in _HOMES:
        raise AttributeError(f"module 'binloc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"binloc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
