"""Print a Markdown table of the scores that `binloc evaluate --format json` wrote.

One scene gives each method's figures. Several give their mean errors side by side first.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

type Figures = dict[str, float | None]
COLUMNS = {
    "missed": "Missed",
    "mean_error": "Mean (°)",
    "median_error": "Median (°)",
    "within_10": "Within 10° (%)",
    "front_back": "Front-back (%)",
    "radius_held": "Radius held (%)",
}


def cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)


def markdown(rows: Sequence[Sequence[str]], text_columns: int) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(rows[0]) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))


def overview(scenes: dict[str, dict[str, Figures]]) -> str:
    """A mean error leaves out the sources missed, so their number stands beside it."""
    rows = [["Mean error (°)", *next(iter(scenes.values()))]]
    for title, methods in scenes.items():
        missed = [f" ({each['missed']} missed)" if each["missed"] else "" for each in methods.values()]
        means = [cell(each["mean_error"]) for each in methods.values()]
        rows.append([title, *(mean + note for mean, note in zip(means, missed, strict=True))])
    return markdown(rows, 1)


def details(scenes: dict[str, dict[str, Figures]]) -> str:
    rows = [["Scene", "Method", *COLUMNS.values()]]
    for title, methods in scenes.items():
        for index, (method, figures) in enumerate(methods.items()):
            scene = "" if index else f"{title} ({figures['sources']} sources)"
            rows.append([scene, method, *(cell(figures[key]) for key in COLUMNS)])
    return markdown(rows, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scene", nargs="+", action="append", required=True, metavar=("TITLE", "METHOD.json")
    )
    scenes = {
        title: {path.stem: json.loads(path.read_text()) for path in map(Path, files)}
        for title, *files in parser.parse_args().scene
    }
    if len(scenes) > 1:
        print(overview(scenes), end="\n\n")
    print(details(scenes))


if __name__ == "__main__":
    main()
