"""Runs a backend in another process. All of it works under a Python with only numpy and msgpack."""
