"""Time binloc against the floor and its peers, on inputs made for the purpose, and print Markdown tables."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from binloc.batch.process import Stopped, prepare, stoppable


def main() -> None:
    # Before numpy loads: the floor and the peers get one BLAS thread too, here and in every child.
    prepare()
    # Users' runs have cached bytecode and buffered output.
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "PYTHONSAFEPATH"):
        os.environ.pop(name, None)

    import interfaces
    import live
    import markdown_report
    import peers
    import scaling
    import training
    from material import FULL, QUICK, Material

    sections: dict[str, Callable[[Material], markdown_report.Table]] = {
        "file": interfaces.one_file,
        "folder": interfaces.folder,
        "pipe": interfaces.pipe,
        "python": interfaces.python,
        "peers": peers.pyroomacoustics,
        "train": training.growth,
        "jobs": scaling.two_jobs,
        "many": scaling.many_files,
        "memory": scaling.long_files,
        "live": live.latency,
        "blocks": live.blocks,
    }

    parser = argparse.ArgumentParser(prog="python scripts/benchmark", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of: {', '.join(sections)}")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to see that everything runs")
    parser.add_argument(
        "--xllim",
        metavar="PYTHON",
        help="add the section gllim, with an interpreter that has xllim, whose wheels end at Python 3.12",
    )
    given = parser.parse_args()
    if given.xllim:
        sections["gllim"] = partial(peers.xllim, given.xllim)
    chosen = given.sections or list(sections)
    for name in chosen:
        if name not in sections:
            parser.error(f"there is no section {name}; choose from {', '.join(sections)}")
    if "peers" in chosen and find_spec("pyroomacoustics") is None:
        parser.error("the section peers needs a peer. Run: pip install pyroomacoustics")

    print(markdown_report.conditions(), flush=True)
    with tempfile.TemporaryDirectory(prefix="binloc-benchmark-") as folder:
        material = Material(Path(folder), QUICK if given.quick else FULL)
        for name in chosen:
            markdown_report.show(name, sections[name](material))


if __name__ == "__main__":
    try:
        with stoppable():
            main()
    except Stopped as stopped:
        sys.exit(stopped.status)
