"""The vocabulary that the engine and its components share."""
