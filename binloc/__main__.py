"""The entry point of `binloc` and of `python -m binloc`."""

import sys

from binloc.batch.process import Stopped, importing, prepare, stoppable


def main() -> int:
    """Run the command line and return its exit status."""
    try:
        with stoppable():
            prepare()
            with importing():
                from binloc.cli.main import run  # After `prepare`, which has to come before numpy loads.

            return run()
    except Stopped as stopped:
        return stopped.status


if __name__ == "__main__":
    sys.exit(main())
