"""Does the kubelet's part for the rendered pod: its volumes, environment, command and probes."""

import os
import sys
import tempfile
from pathlib import Path

import httpx

from mongezium.sandbox.process import HOST
from tests.support import WorkerProcess

# The kubelet sets these even when service links are off.
API_LINKS = {"KUBERNETES_SERVICE_HOST": HOST, "KUBERNETES_SERVICE_PORT": "443", "KUBERNETES_PORT": f"tcp://{HOST}:443"}


def project(folder, files):
    """Fill a volume as the kubelet does: each file is a link through `..data`, which is swapped in one step."""
    folder.mkdir(parents=True, exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, text in files.items():
        (version / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")


class Pod(WorkerProcess):
    """The rendered pod as a process of this checkout, with its mounts under `root`, listening on loopback at `port`."""

    def __init__(self, objects, secrets, root, port):
        super().__init__(root, port, root / "pod.log")
        self.spec = objects["Deployment"]["spec"]["template"]["spec"]
        (self.container,) = self.spec["containers"]
        self._root, self._secrets = root, secrets
        self._ports = {each["name"]: each["containerPort"] for each in self.container["ports"]}
        self.mount(objects["ConfigMap"])
        local = {"0.0.0.0": HOST, str(self._ports["http"]): str(port)}
        assert local.keys() <= set(self.container["args"]), "the worker must listen where the kubelet probes"
        arguments = [self.local(each) if each[0] == "/" else local.get(each, each) for each in self.container["args"]]
        self.command = [sys.executable, "-m", *self.container["command"], *arguments]
        self._env = self._environment()

    def local(self, path):
        return self._root / path.lstrip("/")

    def mount(self, config_map):
        volumes = {each["name"]: each for each in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            assert "subPath" not in mount, "the kubelet never updates a subPath"
            volume, folder = volumes[mount["name"]], self.local(mount["mountPath"])
            if "configMap" in volume:
                assert volume["configMap"]["name"] == config_map["metadata"]["name"]
                project(folder, config_map["data"])
            elif "secret" in volume:
                project(folder, self._secrets[volume["secret"]["secretName"]])
            else:
                folder.mkdir(exist_ok=True)

    def probe(self, name):
        probe = self.container[name]
        assert probe["httpGet"]["port"] in self._ports
        try:
            return self.get(probe["httpGet"]["path"], timeout=probe["timeoutSeconds"]).is_success
        except httpx.TimeoutException:
            return False

    def _environment(self):
        env = {"PATH": os.defpath, "TMPDIR": str(self.local("/tmp")), **API_LINKS}
        for source in self.container["envFrom"]:
            env |= self._secrets[source["secretRef"]["name"]]
        for each in self.container["env"]:
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            env[each["name"]] = self._secrets[secret["name"]][secret["key"]] if secret else each["value"]
        return env
