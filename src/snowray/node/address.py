"""HOST:PORT, as configs, certificates and the genesis write it."""

import ipaddress
import os
import re
import socket
from typing import NamedTuple

from snowray.errors import InputError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT, MAX_PORT = 7700, 65535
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

    def listen(self, purpose: str) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            host = socket.getaddrinfo(*self, family, socket.SOCK_STREAM)[0][4][0]
            listener = socket.create_server((host, self.port), family=family, backlog=1024)
        except OSError as error:
            reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
            raise InputError(f"cannot listen for {purpose} on {self}: {reason}") from None
        listener.setblocking(False)
        return listener


def parse_address(text: str) -> Address:
    found = _FORM.fullmatch(text.strip())
    if not found or not 1 <= int(found[3]) <= MAX_PORT:
        raise InputError(f"{text[:300]!r} is not HOST:PORT, such as validator.example.org:7705 or [::1]:7705")
    return Address(found[1] or found[2], int(found[3]))
