"""A Java runtime, and jars from Maven Central, in the cache."""

import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mongezium.errors import Fault
from mongezium.sandbox.cache import cache_directory, cached
from mongezium.sandbox.conda import conda_prefix
from mongezium.sandbox.process import run_tool

_COORDINATES = re.compile(r"([\w.-]+):([\w.-]+):([\w.-]+)(?::([\w.-]+))?")
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

# keytool imports one certificate per run, and a bundle holds more than a hundred.
_TRUST_STORE_WRITER = """
import java.io.*;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

class Trust {
    public static void main(String[] paths) throws Exception {
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        var bundle = new FileInputStream(paths[0]);
        for (var certificate : CertificateFactory.getInstance("X.509").generateCertificates(bundle))
            store.setCertificateEntry("ca" + store.size(), certificate);
        try (var out = new FileOutputStream(paths[1])) { store.store(out, new char[0]); }
    }
}
"""


def java_prefix() -> Path:
    return conda_prefix("java-21", "openjdk 21.*", "maven 3.9.*", "openssl 3.*")


def java() -> Path:
    return java_prefix() / "lib/jvm/bin/java"


def maven_jars(*coordinates: str) -> Path:
    """Return a folder with the jars of each "group:artifact:version[:classifier]" and all that they need."""
    dependencies = "".join(map(_dependency, coordinates))
    digest = hashlib.sha256(dependencies.encode()).hexdigest()[:8]
    label = "-".join(coordinates[0].split(":")[1:3])
    return cached(f"{label}-{digest}", lambda folder: _copy(coordinates, dependencies, folder))


def _dependency(coordinates: str) -> str:
    match = _COORDINATES.fullmatch(coordinates)
    if not match:
        raise Fault("sandbox_option", f"{coordinates!r} are not Maven coordinates.", "Write group:artifact:version.")
    parts = zip(("groupId", "artifactId", "version", "classifier"), match.groups(), strict=True)
    return f"<dependency>{''.join(f'<{tag}>{text}</{tag}>' for tag, text in parts if text)}</dependency>"


def _copy(coordinates: Sequence[str], dependencies: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="mongezium-maven-") as scratch:
        pom = Path(scratch) / "pom.xml"
        pom.write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>mongezium</groupId>"
            "<artifactId>sandbox</artifactId><version>0</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        options = [os.environ.get("MAVEN_OPTS", ""), "-XX:TieredStopAtLevel=1", trust_option(Path(scratch))]
        run_tool(
            f"fetch {', '.join(coordinates)} with Maven",
            [
                *(java_prefix() / "bin/mvn", "--batch-mode", "--quiet", "--strict-checksums", "--file", pom),
                f"-Dmaven.repo.local={cache_directory() / 'downloads/maven'}",
                *(f"-DoutputDirectory={folder}", "-DincludeScope=runtime", "--update-snapshots", _COPY),
            ],
            "Check that Maven Central is reachable and has that version. Maven reads proxies and mirrors "
            "from ~/.m2/settings.xml; set SSL_CERT_FILE if they have their own certificate authority.",
            env={**os.environ, "JAVA_HOME": str(java().parents[1]), "MAVEN_OPTS": " ".join(options)},
        )


def trust_option(scratch: Path) -> str:
    """Java ignores SSL_CERT_FILE, so give it the same certificates as a trust store."""
    bundle = os.environ.get("SSL_CERT_FILE")
    if not bundle:
        return ""
    source, store = scratch / "Trust.java", scratch / "trust.jks"
    source.write_text(_TRUST_STORE_WRITER)
    run_tool(
        f"read the certificates in SSL_CERT_FILE ({bundle})",
        [java(), source, bundle, store],
        "Point SSL_CERT_FILE at a file of PEM certificates, or unset it.",
    )
    return f"-Djavax.net.ssl.trustStore={store}"
