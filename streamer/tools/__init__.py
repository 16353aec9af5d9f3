"""What the reporting commands compute, as functions that return data."""
