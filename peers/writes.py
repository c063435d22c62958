"""The writes that both sides see.

No document changes after its update, so a look-up finds the same whenever it is made. Awkward documents and deletes
come late, so that a connector which stops at one has shown the rest.
"""

from pymongo import MongoClient

from peers.case import Case, Config
from peers.differences import prints_binary
from peers.documents import AWKWARD_IDS, AWKWARD_VALUES, Document, Documents
from peers.naming import TAG, place_of


class Writer:
    def __init__(self, client: MongoClient[Document], case: Case, config: Config, tag: str) -> None:
        place = place_of(config)
        self._client, self._case = client, case
        self._database = client[place.database if TAG.search(place.database) else place.database + tag]
        self._main, self._others = self._database[place.main], [self._database[name] for name in place.others]
        self._document = Documents(config, tag)
        self.namespace = self._main.full_name

    def prepare(self) -> None:
        """For the snapshot. They are stored in the order of their ids, so both sides read them alike."""
        for collection in (self._main, *self._others):
            self._database.create_collection(collection.name, changeStreamPreAndPostImages={"enabled": True})
        self._main.insert_many([self._document(f"old-{number}") for number in range(3)])
        for other in self._others:
            other.insert_one(self._document(f"old-{other.name}"))

    def write(self) -> None:
        main, document = self._main, self._document
        for other in self._others:
            other.insert_one(document(f"new-{other.name}"))
            other.update_one({"_id": f"new-{other.name}"}, {"$set": {"quantity": 1}})
        main.insert_many([document(f"new-{number}") for number in range(5)])
        main.update_one({"_id": "old-0"}, {"$set": {"quantity": 3, "address.city": "Bern", "secret": "new"}})
        main.update_one({"_id": "new-0"}, {"$set": {"added": {"at": [1, 2]}}, "$unset": {"secret": 1}})
        main.update_one({"_id": "new-1"}, [{"$set": {"tags": ["a", "b"]}}])
        main.replace_one({"_id": "new-2"}, document("new-2"))
        with self._client.start_session() as session, session.start_transaction():
            main.insert_many([document("joint-0"), document("joint-1")], session=session)
            main.replace_one({"_id": "joint-1"}, document("joint-1"), session=session)
            main.update_one({"_id": "new-3"}, {"$inc": {"quantity": -5}}, session=session)
        main.insert_one(document("values", {name: x for name, x in AWKWARD_VALUES.items() if self._allows(x)}))
        ids = list(filter(self._allows, AWKWARD_IDS))
        extra = [document(each.get("_id", f"extra-{number}"), each) for number, each in enumerate(self._case.extra)]
        main.insert_many([*map(document, ids), *extra])
        main.delete_one({"_id": "old-1"})
        main.delete_many({"_id": {"$in": ["new-4", *ids, *(each["_id"] for each in extra)]}})

    def finish(self) -> None:
        """Nearly every config lets one of these through, and its offset then shows that it has seen everything."""
        self._main.insert_one(self._document("final"))
        self._main.update_one({"_id": "final"}, {"$set": {"quantity": 2}})

    def _allows(self, value: object) -> bool:
        return not (isinstance(value, bytes) and prints_binary(self._case))

    def drop(self) -> None:
        self._client.drop_database(self._database)
