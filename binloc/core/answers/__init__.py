"""Locations, summaries of a posterior, and how answers are scored."""
