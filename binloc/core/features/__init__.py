"""From samples to spectra, interaural cues and their sufficient statistics."""
