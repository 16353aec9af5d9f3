"""The pipeline files that come with streamer."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def shipped_pipelines() -> dict[str, Path]:
    # A wheel has them inside the package. A checkout has them beside it.
    folder = next(f for f in (_PACKAGE / "pipelines", _PACKAGE.parent / "pipelines") if f.is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}
