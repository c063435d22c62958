"""The databases of one connection share a group and a cursor, or take turns on a few threads where they may not."""

import psutil
import pytest

from mongezium.mongo.slicing import Share
from mongezium.mongo.watch import watch_of
from mongezium.sandbox import MongoDB
from tests.support.feeds import ops, running
from tests.support.services import MONGODB_VERSION


def tenants(rig, count, **options):
    collections = [rig.client[f"{rig.name}_t{n}"].create_collection("orders") for n in range(count)]
    pattern = {"namespacePattern": rf"{rig.name}_t\d+\.orders", "topic": "{db}.{collection}"}
    return collections, {"name": "tenants", **pattern, **options}


def wait_streaming(rig, worker, count):
    def streaming():
        feeds = (worker.mapping("tenants") or {}).get("feeds", [])
        return [each["phase"] for each in feeds] == ["streaming"] * count and feeds

    return rig.wait_until(streaming, what=lambda: f"{count} feeds to stream: {worker.mapping('tenants')}")


def cursors(rig):
    """The database of each change stream that names one of the rig's."""
    found = rig.client.admin.aggregate(
        [{"$currentOp": {"idleCursors": True, "allUsers": True}}, {"$match": {"cursor": {"$exists": 1}}}]
    )
    commands = {each["cursor"]["cursorId"]: each["cursor"].get("originatingCommand", {}) for each in found}
    return [each["$db"] for each in commands.values() if "$changeStream" in str(each) and rig.name in str(each)]


def test_databases_share_one_cursor_and_keep_their_changes_apart_through_a_kill_and_a_rename(rig):
    (first, second, third), mapping = tenants(rig, 3, snapshot="when_needed")
    worker = running(rig, mapping, createTopics=True)
    assert {each["group"] for each in wait_streaming(rig, worker, 3)} == {"default"}
    rig.wait_until(lambda: cursors(rig) == ["admin"], what=lambda: f"one cursor: {cursors(rig)}")
    stranger = rig.client[f"{rig.name}_other"].orders
    with rig.client.start_session() as session, session.start_transaction():
        for number, each in enumerate((first, second, stranger, third)):
            each.insert_one({"_id": number}, session=session)
    rig.wait_records(third.full_name, 1)
    worker.kill()
    first.update_one({}, {"$set": {"paid": True}})
    worker = running(rig)
    assert ops(rig.wait_records(first.full_name, 2)) == "cu"

    rig.client.admin.command("renameCollection", stranger.full_name, to=second.full_name, dropTarget=True)
    rig.assert_mirrors(second, second.full_name)
    third.insert_one({"_id": 4})
    assert [each.key["_id"] for each in rig.wait_records(third.full_name, 2)] == [3, 4]
    assert ops(rig.records(first.full_name)) == "cu"


def test_a_long_list_of_collections_is_not_tried_on_every_entry_of_the_oplog(rig):
    namespaces = {(f"{rig.name}_t{n}", name) for n in range(200) for name in ("orders", "stock")}
    watch = watch_of(namespaces, False, False, Share())
    command = {"aggregate": 1, "pipeline": watch.pipeline({}), "cursor": {}}
    plan = str(rig.client.admin.command("explain", command, verbosity="queryPlanner")["stages"][0]["$cursor"])
    assert "stock" in plan
    assert f"{rig.name}_t7" not in plan


@pytest.mark.slow
def test_a_user_who_may_not_watch_the_cluster_gets_a_cursor_for_each_database_on_few_threads(make_rig, kafka):
    with MongoDB(MONGODB_VERSION, auth=True) as server:
        rig = make_rig(server.uri, kafka.bootstrap)
        collections, mapping = tenants(rig, 30)
        roles = [{"role": role, "db": each.database.name} for each in collections for role in ("read", "dbAdmin")]
        rig.client.admin.command("createUser", "worker", pwd="secret", roles=roles)
        worker = running(rig, mapping, createTopics=True, persistence={"url": server.uri_for("worker", "secret")})
        wait_streaming(rig, worker, 30)
        rig.wait_until(lambda: len(set(cursors(rig))) == 30, what=lambda: f"a cursor for each: {cursors(rig)}")
        for each in collections:
            each.insert_one({})
        for each in collections:
            assert ops(rig.wait_records(each.full_name, 1)) == "c"
        rig.wait_until(lambda: psutil.Process(worker.pid).num_threads() < 55, what="fewer threads than one for each")
        assert "may not watch the whole cluster" in worker.log
