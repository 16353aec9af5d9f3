"""From a pipeline file to a checked graph."""
