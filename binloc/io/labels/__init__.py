"""Which direction each recording, or each stretch of one, came from. See docs/labels.md."""

from binloc.io.labels.assign import label_inputs
from binloc.io.labels.label import Label
from binloc.io.labels.sheet import read_labels, write_labels

__all__ = ["Label", "label_inputs", "read_labels", "write_labels"]
