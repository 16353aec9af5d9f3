"""For the tests of those who write stages and backends."""

from streamer.testing.backends import check_backend
from streamer.testing.stages import run_stage

__all__ = ["check_backend", "run_stage"]
