"""The chart on a real kube-apiserver."""

import pytest

from tests.deployment.tools import CHART

pytestmark = pytest.mark.slow

EVERYTHING = {
    "replicas": 3,
    "image": {"repository": "example.com/mongezium", "tag": "1", "pullSecrets": ["1"]},
    "registry": {"collectionMappings": [{"namespacePattern": r"shop\..*", "topic": "{db}.{collection}"}]},
    "secrets": {"files": ["kafka.tls", "mongodb"], "env": ["true"]},
    "apiToken": {"existingSecret": "api"},
    "env": [{"name": "LOG_LEVEL", "value": "debug"}],
    "spool": {"enabled": True},
    "serviceMonitor": {"enabled": True},
    "prometheusRule": {"enabled": True},
    "serviceAccountName": "cdc",
    "podAnnotations": {"team": "data"},
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "data", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 10_000_000}],
}
GROUPS = {
    "ConfigMap": "api/v1",
    "Service": "api/v1",
    "Deployment": "apis/apps/v1",
    "StatefulSet": "apis/apps/v1",
    "PodDisruptionBudget": "apis/policy/v1",
    "ServiceMonitor": "apis/monitoring.coreos.com/v1",
    "PrometheusRule": "apis/monitoring.coreos.com/v1",
}


def test_kubernetes_accepts_every_object_and_upgrade_under_the_restricted_policy(helm, api_server):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api_server.create("/api/v1/namespaces", {"metadata": {"name": "shop", "labels": labels}})

    accepted = set()
    for release, values in [("1", {}), ("9." + "x" * 51, EVERYTHING)]:
        for kind, body in helm.render(values, release).items():
            api_server.create(f"/{GROUPS[kind]}/namespaces/shop/{kind.lower()}s", body)
            accepted.add(kind)
            if template := body.get("spec", {}).get("template"):
                # The policy is enforced on pods alone, and no controller runs to make them.
                template["metadata"]["name"] = f"{body['metadata']['name']}-0"
                for claim in body["spec"].get("volumeClaimTemplates", []):
                    name = claim["metadata"]["name"]
                    template["spec"]["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
                api_server.create("/api/v1/namespaces/shop/pods", template)
    assert accepted == set(GROUPS)

    def upgrade(values):
        return helm.run("upgrade", "--install", "cdc", CHART, "--namespace", "shop", values=values).stdout

    def workload(plural):
        return api_server.get(f"/apis/apps/v1/namespaces/shop/{plural}/mongezium-cdc")

    assert "shop.cdc.state" in upgrade({"replicas": 2})
    upgrade({"replicas": 2, "registry": EVERYTHING["registry"]})
    assert "{db}.{collection}" in api_server.get("/api/v1/namespaces/shop/configmaps/mongezium-cdc")["data"]["registry"]
    assert workload("deployments")["metadata"]["generation"] == 1
    upgrade({"registry": {"delivery": "at_least_once"}})
    assert workload("deployments")["spec"]["strategy"] == {"type": "Recreate"}
    upgrade(EVERYTHING)
    assert workload("statefulsets")["spec"]["replicas"] == 3
