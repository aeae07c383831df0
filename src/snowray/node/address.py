"""HOST:PORT, as configs, certificates and the genesis write it."""

import errno
import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from snowray.errors import InputError, PassingError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT, MAX_PORT = 7700, 65535
_ABSENT = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_FORM = re.compile(r"(?:\[([0-9a-fA-F:.]{2,45})\]|((?:[\w-]{1,63}\.){0,20}[\w-]{1,63})):(\d{1,5})", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @contextmanager
    def listen(self, purpose: str) -> Iterator[list[socket.socket]]:
        """On each of a name's addresses that this machine has. `[::]` is every address of both families."""
        with ExitStack() as stack:
            try:
                listeners = self._bind(stack)
            except OSError as error:
                unnamed = isinstance(error, socket.gaierror)
                reason = error.strerror if unnamed else os.strerror(error.errno or 0)
                # A port can be freed, and a name or an address can come up after the node does.
                kind = InputError if isinstance(error, PermissionError) else PassingError
                raise kind(f"cannot listen for {purpose} on {self}: {reason}") from None
            yield listeners

    def _bind(self, stack: ExitStack) -> list[socket.socket]:
        if self.host == "::":
            places = [(socket.AF_INET, "0.0.0.0"), (socket.AF_INET6, "::")]
        else:
            found = socket.getaddrinfo(*self, type=socket.SOCK_STREAM)
            places = list(dict.fromkeys((family, str(target[0])) for family, *_, target in found))
        listeners: list[socket.socket] = []
        for family, host in places:
            try:
                listener = socket.create_server((host, self.port), family=family, backlog=1024)
            except OSError as error:
                if error.errno not in _ABSENT or (not listeners and (family, host) == places[-1]):
                    raise
            else:
                listeners.append(stack.enter_context(listener))
                listener.setblocking(False)
        return listeners


def parse_address(text: str) -> Address:
    found = _FORM.fullmatch(text.strip())
    if not found or not 1 <= int(found[3]) <= MAX_PORT:
        raise InputError(f"{text[:300]!r} is not HOST:PORT, such as validator.example.org:7705 or [::1]:7705")
    return Address(found[1] or found[2], int(found[3]))
