"""The TLS contexts of a node's links."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from snowray.node.home import CERTIFICATE, KEY
from snowray.protocol.wire.messages import PeerError
from snowray.protocol.wire.revisions import FIRST_REVISION, REVISION

PROTOCOLS = {f"snowray/2.{revision}": revision for revision in range(REVISION, FIRST_REVISION, -1)}
"""Each revision by its name in ALPN, newest first. The first revision names none, and ignores ours."""


def certified_key(der: bytes) -> bytes:
    """The raw key of a certificate. After a handshake, the peer has shown that it holds the private half."""
    try:
        key = x509.load_der_x509_certificate(der).public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise PeerError("its certificate is not one that snowray init made")
    return key.public_bytes_raw()


class Contexts:
    """A handshake only proves a key. The caller then checks that key against its roster, on both sides."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._trusted: dict[bytes, bytes] = {}
        self.server = self._context(ssl.PROTOCOL_TLS_SERVER)
        self.client = self._context(ssl.PROTOCOL_TLS_CLIENT)
        self.nameless = self._context(ssl.PROTOCOL_TLS_CLIENT, named=False)
        """Shows no certificate, for a member that has missed the change which admitted us."""

    def trust(self, certificates: Mapping[bytes, bytes]) -> list[bytes]:
        """Let these certificates, by key, through the server's handshake. Returns the keys of unusable ones.

        OpenSSL cannot forget a certificate and loads them slowly, so the context is only made anew when a key
        has another certificate, or when most that it has are out of date.
        """
        replaced = any(self._trusted.get(key, der) != der for key, der in certificates.items())
        if replaced or len(self._trusted) > 2 * len(certificates):
            self.server, self._trusted = self._context(ssl.PROTOCOL_TLS_SERVER), {}
        unusable = []
        for key, der in certificates.items():
            if key not in self._trusted:
                self._trusted[key] = der
                try:
                    if certified_key(der) != key:
                        raise PeerError
                    self.server.load_verify_locations(cadata=der)
                except (PeerError, ssl.SSLError):
                    unusable.append(key)
        return unusable

    def _context(self, side: Any, *, named: bool = True) -> ssl.SSLContext:
        context = ssl.SSLContext(side)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.set_alpn_protocols(list(PROTOCOLS))
        if side == ssl.PROTOCOL_TLS_SERVER:
            context.verify_mode, context.num_tickets = ssl.CERT_OPTIONAL, 0
        else:
            context.verify_mode = ssl.CERT_NONE
        if named:
            context.load_cert_chain(self._directory / CERTIFICATE, self._directory / KEY)
        return context
