"""The manual's examples run, and every command line in it and in --help parses."""

import importlib
import inspect
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest
import soundfile
import soxr
from conftest import SPEECH

import binloc
from binloc.cli.main import COMMANDS, group
from binloc.core.simulation.responses import convolve
from binloc.core.simulation.room import Listener
from binloc.core.space.directions import unit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Pages that follow each other in one folder, and need nothing of the reader's own.
WALKS = [
    ("README.md",),
    ("docs/python.md",),
    ("docs/train.md",),
    ("docs/locate.md",),
    ("docs/gllim.md",),
    ("docs/render.md",),
    ("docs/diarize.md", "docs/evaluate.md"),
    ("docs/pose.md",),
    ("docs/experiment.md",),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("walk", WALKS, ids=lambda walk: walk[0])
def test_the_examples_run(walk, tmp_path):
    (tmp_path / "data").symlink_to(ROOT / "data")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "OPENBLAS_NUM_THREADS": "1",
    }
    ran = 0
    for page in (ROOT / name for name in walk):
        for name, content in re.findall(
            r"Save this as `(.+?)`:\n\n```text\n(.*?)```", page.read_text(), re.DOTALL
        ):
            (tmp_path / name).write_text(content)
        lines = [
            line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("binloc")
        ]
        commands = [["sh", "-c", line] for line in lines]
        commands += [[sys.executable, "-c", "\n".join(code)] for code in [blocks(page, "python")] if code]
        for command in commands:
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{command}: {done.stderr}"
            ran += 1
        for shown in blocks(page, "csv"):
            (header, row), (real_header, real_row) = shown.splitlines(), done.stdout.splitlines()
            assert header == real_header
            numbers = ([float(cell) for cell in each.split(",")[1:-1]] for each in (row, real_row))
            assert next(numbers) == pytest.approx(next(numbers), abs=1)
    assert ran


def test_the_robot_s_callback_turns_toward_the_talker_and_not_the_fan(kemar, monkeypatch):
    listener, rng = Listener(kemar.resampled(48000)), np.random.default_rng(0)
    talk = soxr.resample(soundfile.read(SPEECH, dtype="float32")[0], 16000, 48000)[: 4 * 48000]
    fan = convolve(rng.normal(0, talk.std() / 3, 6 * 48000), listener.brir(None, unit(-100, -30))).T
    robot = SimpleNamespace(yaw_deg=0.0, target_deg=0.0)
    robot.turn_to = lambda azimuth_deg: setattr(robot, "target_deg", azimuth_deg)

    @contextmanager
    def microphones(samplerate, channels, blocksize, callback):
        for end in range(2 * blocksize, len(talk), blocksize):
            robot.yaw_deg += np.clip(robot.target_deg - robot.yaw_deg, -1, 1)
            ears = convolve(talk[end - 2 * blocksize : end], listener.brir(None, unit(60 - robot.yaw_deg)))
            callback(ears.T[blocksize : 2 * blocksize] + fan[end : end + blocksize], blocksize, None, None)
        yield

    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(InputStream=microphones, sleep=id))
    exec(blocks(ROOT / "docs/robots.md", "python")[0], names := {})
    names["listen"](robot, 4, fan=(fan[-96000:], 48000))
    assert robot.yaw_deg == pytest.approx(60, abs=8)


def documented_calls():
    """The signature that the reference gives each call, with its groups of keywords written out."""
    text = (ROOT / "docs/python.md").read_text()
    groups = re.findall(r"^- ([A-Z]+): `(.*)`", text, re.MULTILINE)
    calls = {}
    for name, parameters in re.findall(r"`([\w.]+)\((.*?)\)`", text):
        if name.partition(".")[0] in binloc._HOMES:
            for group_name, keywords in reversed(groups):
                parameters = parameters.replace(group_name, keywords)
            calls[name] = inspect.signature(eval(f"lambda {parameters}: None")).parameters
    return calls


def test_the_reference_gives_every_call_its_real_signature():
    calls = documented_calls()
    assert set(binloc._HOMES) - set(calls) == {"BinlocError", "UsageError", "Model", "Location"}
    for_the_commands = {"self", "line", "columns", "watch", "progress"}

    def shape(parameters):
        kept = [(each.name, each.kind, each.default) for each in parameters.values()]
        kept = [each for each in kept if each[0] not in for_the_commands]
        return sorted(kept, key=lambda each: each[0] if each[1] is inspect.Parameter.KEYWORD_ONLY else "")

    for name, parameters in calls.items():
        assert shape(parameters) == shape(inspect.signature(attrgetter(name)(binloc)).parameters), name


def test_every_parameter_is_explained_or_named_after_an_option_or_column():
    explained = re.findall(
        r"^\| (.*?) \|", (ROOT / "docs/python.md").read_text().split("## Parameters")[1], re.M
    )
    known = set(re.findall(r"`(\w+)`", " ".join(explained))) | {
        "start",
        "end",
        "gain",
        "end_azimuth",
        "end_elevation",
    }
    for name in COMMANDS:
        command = group.get_command(click.Context(group), name)
        known |= {flag.strip("-").replace("-", "_") for option in command.params for flag in option.opts}
    for parameters in documented_calls().values():
        for name in parameters:
            assert {name, re.sub(r"_(s|deg|db|hz|m|samples)$", "", name)} & known, name


def command_lines(text):
    text = text.replace("\\\n", " ")
    return re.findall(rf"(?:^\s*|\| +|`)binloc ((?:{'|'.join(COMMANDS)}) [^|#`>\n]+)", text, re.MULTILINE)


def parse(line):
    """Raise if the line names an option that its command lacks."""
    command, words, context = group, shlex.split(line), click.Context(group)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(context, words.pop(0))
    command.make_parser(click.Context(command)).parse_args(words)


def test_every_command_line_parses():
    context = click.Context(group)
    texts = [page.read_text() for page in PAGES] + [
        group.get_command(context, name).help for name in COMMANDS
    ]
    lines = [line for text in texts for line in command_lines(text)]
    assert len(lines) > 50
    for line in lines:
        parse(line)
    with pytest.raises(click.NoSuchOption):
        parse("locate a.wav --windows 1")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                target
            )


def test_the_import_paths_of_the_first_release_s_manual_still_work():
    shown = {
        "core.answers.location": "LocateOptions",
        "core.answers.metrics": "score",
        "core.space.directions": "unit angles",
        "io.labels": "label_inputs read_labels write_labels",
        "steps.evaluate": "evaluate",
        "steps.heads": "read_responses",
        "steps.info": "info",
        "steps.plot": "plot_track save_figure",
        "steps.render": "RenderOptions render render_file render_folder",
        "steps.separate": "separate Separator plan",
    }
    for module, names in shown.items():
        assert set(names.split()) <= set(vars(importlib.import_module(f"binloc.{module}")))
