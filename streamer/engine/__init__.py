"""Runs a graph: queues, threads, devices and statistics. It knows no component by name."""
