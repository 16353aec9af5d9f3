"""Declares the commands, by subject. Each imports what it needs only when it is run."""
