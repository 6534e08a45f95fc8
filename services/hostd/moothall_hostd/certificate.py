"""Checks the certificate of `--tls-cert` before a link is made that guests would refuse."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from moothall.errors import Invalid


@dataclass(frozen=True)
class Certificate:
    """The names that a TLS certificate is for."""

    dns_names: list[str]
    addresses: list[str]

    @classmethod
    def read(cls, path: Path) -> "Certificate":
        """The first in a PEM chain. It is refused if it is not in date."""
        try:
            first = x509.load_pem_x509_certificate(path.read_bytes())
            names = first.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except (ValueError, x509.ExtensionNotFound):
            raise Invalid(
                "--tls-cert has no readable subjectAltName, which browsers need. Make another."
            ) from None
        start, end = first.not_valid_before_utc, first.not_valid_after_utc
        if not start <= datetime.now(UTC) <= end:
            raise Invalid(
                f"--tls-cert is valid only from {start:%Y-%m-%d} to {end:%Y-%m-%d}. Renew it."
            )
        return cls(
            [name.lower() for name in names.get_values_for_type(x509.DNSName)],
            [str(address) for address in names.get_values_for_type(x509.IPAddress)],
        )

    @property
    def host_names(self) -> list[str]:
        """The DNS names that a link for another machine could use as they are."""
        return [name for name in self.dns_names if name != "localhost" and "*" not in name]

    def first_covered(self, hosts: Sequence[str]) -> str:
        """The first of these names or addresses that the certificate is for."""
        covered = [*self.dns_names, *self.addresses]
        for host in hosts:
            if host in covered or f"*.{host.partition('.')[2]}" in covered:
                return host
        raise Invalid(
            f"--tls-cert is for {', '.join(covered)}, and the link would name {hosts[0]}. Make a "
            "certificate for that, or give a name that this one is for with --public-url."
        )
