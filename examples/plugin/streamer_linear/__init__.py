"""A backend, a stage and a sink. Each is one file, and one line of pyproject.toml."""
