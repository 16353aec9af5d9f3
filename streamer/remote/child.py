"""The script of a worker process. Its Python need not have streamer installed."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

if __name__ == "__main__":
    # By its place, as the folder around it may hold a numpy that was built for another Python.
    spec = spec_from_file_location("streamer", Path(__file__).parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["streamer"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["streamer"])

    from streamer.remote.service import Service

    Service().serve()
