"""The options of every command that writes a table of locations, for a `LocationTable`."""

import click

from binloc.cli import options
from binloc.io.turns import TURN_STYLES

output = options.together(
    click.option(
        "--format",
        "style",
        type=click.Choice(["csv", "jsonl", *TURN_STYLES], case_sensitive=False),
        help="jsonl adds each mode. The last three hold turns.  [default: csv, or as OUT ends]",
    ),
    click.option(
        "-o", "--output", metavar="OUT", type=options.PATH, help="Write the table here, not to stdout."
    ),
)
