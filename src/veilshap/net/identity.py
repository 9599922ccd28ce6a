"""A party's private key and self-signed certificate, as PKCS #8 and X.509 in PEM."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

# A peer whose clock is behind ours must still accept a certificate made just now.
_CLOCK_SLACK = timedelta(days=1)


@dataclass(frozen=True)
class Identity:
    key: str = field(repr=False)
    certificate: str

    @classmethod
    def create(cls, name: str, lifetime: timedelta) -> "Identity":
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SLACK)
            .not_valid_after(now + lifetime)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .sign(key, hashes.SHA256())
        )
        secret = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return cls(secret.decode(), _pem(certificate))

    def key_matches(self) -> bool:
        """Whether the key is the certificate's. Raises ValueError if it is no usable key."""
        try:
            key = serialization.load_pem_private_key(self.key.encode(), password=None)
        except TypeError as error:
            raise ValueError("the key has a password") from error
        return key.public_key() == _parse(self.certificate).public_key()


def canonical(certificate: str) -> str:
    """The one spelling of a certificate. Raises ValueError if the text holds none."""
    return _pem(_parse(certificate))


def holder(certificate: str) -> str:
    """The name that the certificate was made for, or "" if it has none."""
    names = _parse(certificate).subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return str(names[0].value) if names else ""


def expiry(certificate: str) -> datetime:
    return _parse(certificate).not_valid_after_utc


def fingerprint(certificate: str) -> str:
    return _parse(certificate).fingerprint(hashes.SHA256()).hex()


def _parse(certificate: str) -> x509.Certificate:
    # E-mail and editors indent pasted lines.
    lines = filter(None, map(str.strip, certificate.splitlines()))
    return x509.load_pem_x509_certificate("\n".join(lines).encode())


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()
