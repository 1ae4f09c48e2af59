"""A throwaway certificate authority, for servers that tests start with TLS."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization


@dataclass(frozen=True, slots=True)
class Certificate:
    """PEM files."""

    cert_file: Path
    key_file: Path
    both_file: Path
    """The key and then the certificate, as Kafka's PEM key store takes them."""


class Authority:
    """Writes its own certificate to `ca_file`, and those that it issues beside it."""

    def __init__(self, folder: Path, name: str = "authority") -> None:
        self._authority, self._folder = trustme.CA(), folder
        self.ca_file = folder / f"{name}.pem"
        self._authority.cert_pem.write_to_path(self.ca_file)

    def issue(
        self, name: str, *hosts: str, password: str | None = None, expired: bool = False
    ) -> Certificate:
        """For a server or a client. `name` is the common name, and `password` locks the key."""
        issued = self._authority.issue_cert(
            *(hosts or [f"{name}.test"]),
            common_name=name,
            not_after=datetime(2020, 1, 1, tzinfo=UTC) if expired else None,
        )
        key = serialization.load_pem_private_key(
            issued.private_key_pem.bytes(), None
        ).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password.encode())
            if password
            else serialization.NoEncryption(),
        )
        chain = b"".join(part.bytes() for part in issued.cert_chain_pems)
        files = Certificate(*(self._folder / f"{name}.{end}" for end in ("crt", "key", "pem")))
        files.cert_file.write_bytes(chain)
        files.key_file.write_bytes(key)
        files.both_file.write_bytes(key + chain)
        return files
