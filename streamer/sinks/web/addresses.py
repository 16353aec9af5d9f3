"""Where the page listens, and the names that it answers to."""

import errno
import re
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address

from streamer.core.errors import StreamerError

_HOST_HEADER = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<name>[^:]+?)\.?)(?::\d*)?")
_WHY_NOT = {
    errno.EADDRINUSE: "another program is using that port. Stop it, or choose another port",
    errno.EACCES: "this user may not use that port. Choose one above 1023",
    errno.EADDRNOTAVAIL: "that is no address of this machine. 0.0.0.0 stands for all of them",
}


class Hosts:
    """Any site can point a name of its own at this machine, and so have a browser read the page.

    It cannot do that with an address, or with the names here.
    """

    def __init__(self, host: str, allowed: Iterable[str]) -> None:
        own = [] if is_loopback(host) else [name := socket.gethostname(), f"{name}.local"]
        self._names = {_name_in(each) for each in ("localhost", host, *own, *allowed)} - {""}

    def allow(self, header: str) -> bool:
        name = _name_in(header)
        return name in self._names or _address(name) is not None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        why = _WHY_NOT.get(error.errno or 0, error.strerror)
        raise StreamerError(f"the page cannot listen on {host} port {port}: {why}.") from None
    # Or each answer's body would wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _name_in(header: str) -> str:
    found = _HOST_HEADER.fullmatch(header.lower())
    return found["six"] or found["name"] if found else ""


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
