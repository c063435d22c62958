"""New collections are found without listing every database, and a listing never claims more than it knows."""

import time

import pymongo
import pytest
from pymongo import monitoring
from pymongo.errors import AutoReconnect

from mongezium.mongo.catalog import inspect_server
from mongezium.mongo.news import CatalogNews
from mongezium.registry import MongoSettings
from mongezium.worker.discovery import namespaces
from mongezium.worker.discovery.namespaces import Namespaces


class Tenants(monitoring.CommandListener):
    """Two databases, what a cursor tells of them, and which are listed."""

    def __init__(self, rig):
        self.first, self.second = f"{rig.name}_1", f"{rig.name}_2"
        self.client = pymongo.MongoClient(rig.mongo_uri, event_listeners=[self])
        self.mongo, self.news, self.listed = MongoSettings(url=rig.mongo_uri), CatalogNews(), []
        self.namespaces, self.patterns = Namespaces(self.news), frozenset({rf"{rig.name}_\d\..*"})
        self.through = inspect_server(self.client).time
        for db in (self.first, self.second):
            self.client[db].create_collection("a")

    def started(self, event):
        if event.command_name == "listCollections":
            self.listed.append(event.database_name)

    def succeeded(self, event):
        pass

    def failed(self, event):
        pass

    def tell(self, *databases, gap=False):
        now = inspect_server(self.client).time
        self.news.observe(self.mongo, now if gap else self.through, now, set(databases), time.monotonic())
        self.through = now

    def look(self):
        self.listed.clear()
        return self.namespaces.look(self.client, [self.mongo], self.patterns)


@pytest.fixture
def tenants(rig, monkeypatch):
    monkeypatch.setattr(namespaces, "_SECONDS_PER_DATABASE", 0)
    found = Tenants(rig)
    with found.client:
        found.tell()
        # The first news says only that it will be told from now on.
        found.look()
        found.look()
        yield found


def test_only_a_database_with_news_is_listed_and_a_listing_is_dated_no_later_than_the_news(tenants):
    new = tenants.second, "b"
    tenants.client[tenants.first].drop_collection("a")
    tenants.tell(tenants.first)
    created = tenants.client[tenants.second].command("create", "b")["operationTime"]
    unaware = tenants.look()
    assert (tenants.listed, unaware.namespaces) == ([tenants.first], {(tenants.second, "a")})
    assert unaware.time < created.time << 32 | created.inc

    tenants.tell(tenants.second, "elsewhere")
    aware = tenants.look()
    assert tenants.listed == [tenants.second] and new in aware.namespaces and aware.time > unaware.time
    assert tenants.look() == aware and tenants.listed == []


def test_after_a_gap_in_the_news_a_listing_keeps_its_date_until_every_database_is_listed(tenants, monkeypatch):
    before = tenants.look()
    monkeypatch.setattr(namespaces, "_SECONDS_PER_DATABASE", 3600)
    tenants.client[tenants.second].create_collection("unheard")
    tenants.tell(gap=True)
    assert tenants.look() == tenants.look() == before
    monkeypatch.setattr(namespaces, "_SECONDS_PER_DATABASE", 0)
    assert (tenants.second, "unheard") in tenants.look().namespaces
    assert sorted(tenants.listed) == [tenants.first, tenants.second]


def test_news_outlasts_a_listing_that_fails(tenants, monkeypatch):
    def fail(*_):
        raise AutoReconnect

    tenants.client[tenants.first].create_collection("b")
    tenants.tell(tenants.first)
    with monkeypatch.context() as outage, pytest.raises(AutoReconnect):
        outage.setattr(namespaces, "list_namespaces", fail)
        tenants.look()
    assert (tenants.first, "b") in tenants.look().namespaces


@pytest.mark.parametrize(
    ("pattern", "reached"),
    [
        (r"shop\..*", {"shop"}),
        (r"^(?!x)shop\.orders", {"shop"}),
        (r"shop.orders", {"shop", "shops"}),
        (r"shops?\..*", {"shop", "shops"}),
        (r"shop\.a|store\.b", {"shop", "shops", "store"}),
        (r"(?i)shop\..*", {"shop", "shops", "store", "SHOP"}),
        (r"(?i:s)hop\..*", {"shop", "shops", "store", "SHOP"}),
        (r".*\.orders", {"shop", "shops", "store", "SHOP"}),
    ],
)
def test_a_database_is_passed_over_only_if_the_pattern_cannot_match_it(pattern, reached):
    assert namespaces._within_reach({"shop", "shops", "store", "SHOP"}, [pattern]) == reached
