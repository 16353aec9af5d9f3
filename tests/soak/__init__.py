"""`python -m tests.soak [MINUTES [SEED]]`: one run, while everything around it keeps failing."""
