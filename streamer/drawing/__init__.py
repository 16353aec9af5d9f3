"""Draws findings on pictures, for the `annotate` stage and the sinks that save pictures."""
