"""Any backend, on another machine that has streamer installed."""
