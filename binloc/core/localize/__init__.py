"""From blocks of sound to rows: the pipeline, several sources, and tracks."""
