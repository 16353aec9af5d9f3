"""`python -m tests.fuzz [SECONDS [PARSER ...]]`, after `pip install atheris`."""
