"""The certificate authority with which the proxy ends TLS for the domains that a secret is bound to."""

import os
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM
_AUTHORITY_LIFE = timedelta(days=20 * 365)
_SERVER_LIFE = timedelta(days=7)


def create(title: str = "Roost egress CA") -> str:
    """A new authority: its key and its certificate, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"{title} {os.urandom(4).hex()}")
    # Positional: only signatures, certificates and revocation lists.
    usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    draft = _draft(name, name, key, _AUTHORITY_LIFE)
    draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    return _bundle(key, draft.add_extension(usage, critical=True).sign(key, hashes.SHA256()))


def certificate(authority: str) -> str:
    """The authority's certificate as PEM, without its key."""
    return x509.load_pem_x509_certificate(authority.encode()).public_bytes(_PEM).decode()


def server_context(authority: str, *names: str) -> ssl.SSLContext:
    signer = serialization.load_pem_private_key(authority.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = x509.load_pem_x509_certificate(authority.encode()).subject
    draft = _draft(_name(names[0][:64]), issuer, key, _SERVER_LIFE)
    for extension in (
        x509.SubjectAlternativeName(map(x509.DNSName, names)),
        x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        draft = draft.add_extension(extension, critical=False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    load(context, _bundle(key, draft.sign(signer, hashes.SHA256())))
    return context


def load(context: ssl.SSLContext, bundle: str) -> None:
    with os.fdopen(os.memfd_create("certificate"), "w") as memory:  # `ssl` loads keys only from a path
        memory.write(bundle)
        memory.flush()
        context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}")


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    draft = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + life
    )
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _bundle(key: ec.EllipticCurvePrivateKey, signed: x509.Certificate) -> str:
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (private + signed.public_bytes(_PEM)).decode()
