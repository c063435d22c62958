"""A throwaway certificate for a server on loopback."""

from pathlib import Path

from mongezium.sandbox.process import HOST, run_tool


def self_signed(prefix: Path, directory: Path) -> tuple[Path, Path]:
    """Return the certificate that clients trust, and the server's file with both key and certificate."""
    key, certificate, both = directory / "key.pem", directory / "ca.pem", directory / "server.pem"
    run_tool(
        "make a TLS certificate",
        [
            *(prefix / "bin/openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "365"),
            *("-subj", "/CN=localhost", "-addext", f"subjectAltName=DNS:localhost,IP:{HOST}"),
            *("-keyout", key, "-out", certificate),
        ],
        f"Delete {prefix} so that it is installed again.",
    )
    both.write_text(key.read_text() + certificate.read_text())
    return certificate, both
