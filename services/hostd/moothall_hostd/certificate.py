"""Checks the certificate of `--tls-cert` before a link is made that guests would refuse."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from moothall.errors import Invalid


def covered_host(certificate: Path, hosts: Sequence[str], *, or_own_name: bool = False) -> str:
    """The first of these names or addresses that the first certificate in a PEM chain is for.

    With `or_own_name`, failing those, a name in the certificate that other machines could use.
    """
    try:
        first = x509.load_pem_x509_certificate(certificate.read_bytes())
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
    dns_names = [name.lower() for name in names.get_values_for_type(x509.DNSName)]
    covered = [*dns_names, *map(str, names.get_values_for_type(x509.IPAddress))]
    own = [name for name in dns_names if or_own_name and name != "localhost" and "*" not in name]
    for host in (*hosts, *own):
        if host in covered or f"*.{host.partition('.')[2]}" in covered:
            return host
    raise Invalid(
        f"--tls-cert is for {', '.join(covered)}, and the link would name {hosts[0]}. Make a "
        "certificate for that, or give a name that this one is for with --public-url."
    )
