"""Runtimes and accelerators. One file or folder for each type."""
