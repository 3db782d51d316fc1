"""Heads in rooms, scenes, and what recorders do to sound."""
