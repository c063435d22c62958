"""A query for the documents with a high `limit`, which costs MongoDB `work` additions for each document."""

# So that a small collection takes as long to scan as a large one.
_SUM = {"$reduce": {"input": {"$range": [0, "$work"]}, "initialValue": 0, "in": {"$add": ["$$value", "$$this"]}}}
SPARSE = {"$expr": {"$lt": [_SUM, "$limit"]}}
