"""Gets a file to where the target can read it."""

from pathlib import Path
from shlex import quote

from streamer.backends.mace.shell import Shell
from streamer.core.hashing import sha256_of


def push(shell: Shell, folder: str, file: Path) -> str:
    """Sends it unless it is there and whole. Each version has a folder, so that runs can share."""
    digest = sha256_of(file)
    home = f"{folder}/{digest[:16]}"
    path = f"{home}/{file.name}"
    if digest.encode() not in shell.ask(f"{{ sha256sum < {quote(path)}; }} 2>/dev/null || true"):
        part = f"{quote(path)}.$$"
        move = f"chmod 700 {part} && mv -f {part} {quote(path)}"
        shell.feed(f"mkdir -p {quote(home)} && cat > {part} && {move}", file.read_bytes())
    return path
