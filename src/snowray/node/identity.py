"""A validator's key, and the self-signed certificate by which the genesis knows it."""

from datetime import UTC, datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.x509.oid import NameOID

from snowray.errors import InputError
from snowray.node.address import Address, parse_address
from snowray.protocol.chain.keys import key_problem

_SCHEME = "snowray://"


class Identity(NamedTuple):
    """The public half of a validator."""

    key: Ed25519PublicKey
    der: bytes
    pem: str
    address: Address
    """Where its operator said that peers can reach it."""


def new_identity(address: Address) -> tuple[Ed25519PrivateKey, Identity]:
    """The certificate never expires: only a change of the set retires it, and never a wrong clock."""
    key = Ed25519PrivateKey.generate()
    name = _subject(key.public_key())
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime(1970, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(
            x509.SubjectAlternativeName([x509.UniformResourceIdentifier(f"{_SCHEME}{address}")]),
            critical=False,
        )
        .sign(key, None)
    )
    return key, parse_identity(certificate.public_bytes(serialization.Encoding.PEM))


def _subject(key: Ed25519PublicKey) -> x509.Name:
    """OpenSSL finds a pinned certificate by its subject, so no two keys may share one."""
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, key.public_bytes_raw().hex())])


def parse_identity(pem: bytes, *, check_signature: bool = True) -> Identity:
    if b"PRIVATE KEY" in pem:
        raise InputError("this is a private key, which must stay with its operator. Share certificate.pem")
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        key = certificate.public_key()
        if check_signature:
            certificate.verify_directly_issued_by(certificate)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        (uri,) = names.get_values_for_type(x509.UniformResourceIdentifier)
        if not isinstance(key, Ed25519PublicKey) or certificate.subject != _subject(key):
            raise ValueError
    except (ValueError, InvalidSignature, UnsupportedAlgorithm, x509.ExtensionNotFound, x509.InvalidVersion):
        raise InputError("this is not a certificate that snowray init made") from None
    # A key of small order can sign its own certificate, so that check alone proves nothing.
    if check_signature and (problem := key_problem(key.public_bytes_raw())):
        raise InputError(problem)
    return Identity(
        key,
        certificate.public_bytes(serialization.Encoding.DER),
        certificate.public_bytes(serialization.Encoding.PEM).decode(),
        parse_address(uri.removeprefix(_SCHEME)),
    )


def key_pem(key: Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def parse_key(pem: bytes) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError("this is not an Ed25519 private key")
    return key
