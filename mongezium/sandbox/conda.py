"""Programs from conda-forge, installed into the cache without conda."""

import asyncio
import os
import sys
from pathlib import Path

from mongezium.sandbox.cache import cache_directory, cached
from mongezium.sandbox.process import run_tool

_NETWORK_CURE = "Behind a proxy, set HTTPS_PROXY, and SSL_CERT_FILE if it has its own certificate authority."


def conda_prefix(name: str, *specs: str) -> Path:
    """Return a folder in which `specs`, such as "mongodb 8.0.*", are installed."""

    def install(prefix: Path) -> None:
        # In a process of its own, so that the installer's threads and memory end with it.
        run_tool(
            f"install {', '.join(specs)} from conda-forge",
            [sys.executable, "-P", __file__, prefix, *specs],
            f"Check that conda-forge is reachable and has that version for this platform. {_NETWORK_CURE}",
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        )

    return cached(name, install)


async def _install(prefix: str, specs: list[str]) -> None:
    import rattler

    downloads = cache_directory() / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "conda-index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "conda", show_progress=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(_install(sys.argv[1], sys.argv[2:]))
    except Exception as error:
        print(error, flush=True)
        status = 1
    # The installer's threads may still call into Python, which is unsafe while the interpreter shuts down.
    os._exit(status)
