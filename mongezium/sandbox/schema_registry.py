"""A real Schema Registry: Apicurio, in memory, through its Confluent-compatible API."""

import os
import shutil
import tempfile
from pathlib import Path

import httpx

from mongezium.sandbox.cache import cache_directory, cached
from mongezium.sandbox.maven import java, java_prefix, trust_option
from mongezium.sandbox.process import HOST, Command, run_tool
from mongezium.sandbox.service import Service

VERSION = "2.3.1.Final"
_ARTIFACT = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"


def _unpack(folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="mongezium-maven-") as scratch:
        options = f"{os.environ.get('MAVEN_OPTS', '')} {trust_option(Path(scratch))}"
        run_tool(
            f"fetch Apicurio {VERSION} with Maven",
            [
                *(java_prefix() / "bin/mvn", "--batch-mode", "--quiet", "--strict-checksums"),
                f"-Dmaven.repo.local={cache_directory() / 'downloads/maven'}",
                *(f"-Dartifact={_ARTIFACT}", f"-DoutputDirectory={scratch}", _COPY),
            ],
            "Check that Maven Central is reachable. Maven reads proxies and mirrors from ~/.m2/settings.xml.",
            env={**os.environ, "JAVA_HOME": str(java().parents[1]), "MAVEN_OPTS": options},
        )
        [archive] = Path(scratch).glob("*.tar.gz")
        shutil.unpack_archive(archive, folder)


class Apicurio(Service):
    name = "Apicurio"

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/apis/ccompat/v6"

    def _prepare(self) -> Command:
        [jar] = cached(f"apicurio-{VERSION}", _unpack).glob("*-runner.jar")
        address = (f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}")
        return [java(), "-Xmx256m", "-XX:TieredStopAtLevel=1", *address, "-jar", jar]

    def _serving(self) -> bool:
        try:
            return httpx.get(f"{self.url}/subjects", timeout=5, trust_env=False).is_success
        except httpx.HTTPError:
            return False
