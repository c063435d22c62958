"""The worker and `check` on a MongoDB with TLS and SCRAM, and a Kafka with SASL_SSL, SCRAM and ACLs."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import quote

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from mongezium.sandbox import Kafka, MongoDB
from mongezium.sandbox.process import Port

# Each part is looked for alone, so that no way of escaping the characters between them hides a leak.
CANARY_PARTS = ("Qz7kd", "Wv3jh", "Xp9mb")
CANARY = '{}:{}%/@"\\{}'.format(*CANARY_PARTS)
TOPIC_USE = (AclOperation.READ, AclOperation.WRITE, AclOperation.DESCRIBE_CONFIGS)
IMAGES_ON = {"changeStreamPreAndPostImages": {"enabled": True}}


@pytest.fixture(scope="module")
def servers():
    wanted = MongoDB(auth=True, tls=True), Kafka(sasl="SCRAM-SHA-256", tls=True, acl=True, users=["app"])
    with ExitStack() as cleanup, ThreadPoolExecutor() as pool:
        yield list(pool.map(cleanup.enter_context, wanted))


@pytest.fixture
def site(servers, make_rig):
    mongo, kafka = servers
    return Site(make_rig(mongo.uri, kafka.client_config()), mongo, kafka)


class Site:
    """A rig that acts as the administrator, and whose workers log in as restricted users."""

    def __init__(self, rig, mongo, kafka):
        self.rig, self.mongo, self.kafka = rig, mongo, kafka

    def mapping(self, name, **options):
        collection = self.rig.db.create_collection(name, **options)
        collection.insert_one({"_id": 0})
        return {"namespace": collection.full_name, "topic": self.rig.topic(name)}

    def user(self, roles):
        self.rig.client.admin.command("createUser", self.rig.name, pwd=CANARY, roles=roles)
        return self.mongo.uri_for(self.rig.name, CANARY)

    def allow(self, kind, prefix, operations):
        for operation in operations:
            rule = (kind, prefix, ResourcePatternType.PREFIXED, "User:app", "*", operation, AclPermissionType.ALLOW)
            for reply in self.rig.admin.create_acls([AclBinding(*rule)]).values():
                reply.result(30)
        self.rig.wait_until(lambda: self.rig.admin.describe_acls(AclBindingFilter(*rule)).result(30), what="the ACLs")

    def allow_topics(self):
        self.allow(ResourceType.TOPIC, f"{self.rig.name}.", (*TOPIC_USE, AclOperation.CREATE))

    def allow_transactions(self):
        self.allow(ResourceType.TRANSACTIONAL_ID, f"{self.rig.name}.", [AclOperation.WRITE])

    def registry(self, mappings, url=None, producer=None, **top_level):
        stream = {"producer": self.kafka.client_config("app") | (producer or {})}
        self.rig.registry(mappings, persistence={"url": url or self.mongo.uri}, stream=stream, **top_level)

    def run(self, *verb):
        command = [sys.executable, "-m", "mongezium", *verb, self.rig.registry_path]
        return subprocess.run(command, capture_output=True, text=True, timeout=90)

    def findings(self, outcome="failed"):
        done = self.run("check", "--json")
        assert_no_canary(done.stdout + done.stderr)
        assert done.stdout, done.stderr
        return [each for each in json.loads(done.stdout)["findings"] if each["outcome"] == outcome]

    def assert_streams(self, worker, mapping):
        worker.wait_running(mapping["namespace"])
        collection = self.rig.db[mapping["namespace"].partition(".")[2]]
        self.rig.assert_mirrors(collection, mapping["topic"])
        collection.insert_one({"live": True})
        self.rig.assert_mirrors(collection, mapping["topic"])


def assert_no_canary(text):
    assert not [part for part in CANARY_PARTS if part in text], text


def error_of(worker, state="FAILED", name=None):
    mappings = worker.wait_state(state, name)["mappings"]
    return next(each["error"] for each in mappings if name in (None, each["name"]))


def test_a_user_with_only_read_streams_through_both_services_and_is_told_of_collmod(site):
    ready, bare = site.mapping("ready", **IMAGES_ON), site.mapping("bare")
    site.allow_topics()
    site.allow_transactions()
    site.registry([ready, bare], site.user([{"role": "read", "db": site.rig.name}]))
    worker = site.rig.start()
    [finding] = site.findings()
    assert finding["subject"] == bare["namespace"] and "lacks the collMod privilege" in finding["message"]
    assert error_of(worker, name=bare["namespace"])["cause"] == finding["message"]
    site.assert_streams(worker, ready)
    assert_no_canary(worker.log + json.dumps(worker.status()))


def test_grants_on_single_collections_work_and_each_missing_one_is_named(site):
    name, admin = site.rig.name, site.rig.client.admin
    first, second = site.mapping("first"), site.mapping("second")
    site.allow_topics()
    site.allow_transactions()

    def grant(collection, *actions):
        privilege = {"resource": {"db": name, "collection": collection}, "actions": actions}
        admin.command("grantPrivilegesToRole", name, privileges=[privilege])

    admin.command("createRole", name, privileges=[], roles=[])
    grant("first", "find", "changeStream", "collMod")
    grant("second", "find", "collMod")
    site.registry([first, second], site.user([name]))
    worker = site.rig.start()
    assert {each["message"] for each in site.findings()} == {
        f"This MongoDB user lacks the listCollections privilege on database {name}."
    }
    assert "listCollections on the database" in error_of(worker)["cure"]
    worker.kill()

    grant("", "listCollections")
    [finding] = site.findings()
    assert f"lacks the changeStream privilege on collection {name}.second" in finding["message"]

    grant("second", "changeStream")
    worker = site.rig.start()
    site.assert_streams(worker, first)
    site.assert_streams(worker, second)


def test_denied_transactions_fail_with_the_cure_and_at_least_once_then_works(site):
    orders = site.mapping("orders")
    site.allow_topics()
    site.registry([orders])
    worker = site.rig.start()
    [finding] = site.findings()
    error = error_of(worker)
    assert finding["code"] == error["code"] == "transactions_denied"
    assert finding["cure"] == error["cure"] and "TransactionalId" in error["cure"] and "at_least_once" in error["cure"]
    assert site.rig.records(orders["topic"]) == []
    worker.kill()

    site.registry([orders], delivery="at_least_once")
    site.assert_streams(site.rig.start(), orders)
    assert site.run("check").returncode == 0


def test_with_internal_topics_denied_the_worker_warns_once_of_each_and_resumes_from_headers(site):
    rig, orders = site.rig, site.mapping("orders")
    site.allow(ResourceType.TOPIC, orders["topic"], TOPIC_USE)
    site.allow_transactions()
    site.registry([orders])
    worker = rig.start()
    assert {each["subject"] for each in site.findings("warning")} == {f"{rig.name}.state", f"{rig.name}.control"}
    site.assert_streams(worker, orders)
    assert any(f"{rig.name}.state" in warning for warning in worker.status()["warnings"])
    worker.kill()
    warnings = [line for line in worker.log.splitlines() if "headers alone" in line]
    assert sorted(f"{rig.name}.state" in line for line in warnings) == [False, True]

    rig.db.orders.delete_one({"_id": 0})
    site.assert_streams(rig.start(), orders)
    # One record each for the snapshot, the two inserts and the delete.
    assert len(rig.records(orders["topic"])) == 4
    assert f"{rig.name}.state" not in rig.admin.list_topics(timeout=30).topics


def test_login_network_and_parse_errors_are_told_and_never_show_the_password(site):
    orders = site.mapping("orders")
    site.allow_topics()
    site.allow_transactions()
    login = f"mongodb://root:{quote(CANARY, safe='')}@127.0.0.1"

    def assert_told(state, code, **settings):
        site.registry([orders], **settings)
        worker = site.rig.start()
        assert code in [each["code"] for each in site.findings()]
        assert error_of(worker, state)["code"] == code
        replies = [worker.get(path).text for path in ("/status", "/connectors?expand=status", "/metrics")]
        worker.kill()
        assert_no_canary(worker.log + "".join(replies))

    assert_told("FAILED", "mongodb_login", url=site.mongo.uri_for("root", CANARY))
    assert_told("FAILED", "kafka_login", producer={"sasl.password": CANARY})
    with closing(Port()) as dead:
        assert_told("RESTARTING", "mongodb_unreachable", url=f"{login}:{dead.number}")
    for url in (f"{login}:port", f"mongodb://root:{CANARY}@127.0.0.1:{site.mongo.port}"):
        site.registry([orders], url)
        done = site.run("check")
        assert done.returncode in (1, 2) and "URL" in done.stdout + done.stderr
        assert_no_canary(done.stdout + done.stderr)

    site.registry([orders], producer={"sasl.password": CANARY})
    path = site.rig.registry_path
    path.write_text(path.read_text().replace('"sasl.password":', '"sasl.password"'))
    done = site.run("run")
    assert done.returncode == 2
    assert_no_canary(done.stdout + done.stderr)
