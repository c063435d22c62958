"""Version 1 of the changes in workers' reports. A later release must read these, or send whole reports in return."""

import json

from mongezium.state.kinds import REPORT
from mongezium.worker.reports.receiving import PeerFeeds

FEED = (
    '{"id":"%s","mapping":"m","namespace":"d.c","topic":"t","group":"g","revision":"r","connection":"default",'
    '"state":"RUNNING","phase":"streaming","error":null,"lagSeconds":0.5,"lastCommitAgeSeconds":2.0}'
)
CHANGES = [
    f'{{"v":1,"run":"5eed","number":7,"begins":true,"set":[[[0],{FEED % "a"}],[[1],{FEED % "b"}]]}}',
    f'{{"v":1,"run":"5eed","number":8,"ends":true,"set":[[[2],{FEED % "c"}]]}}',
    '{"v":1,"run":"5eed","number":9,"gone":[0],"set":[[[2],{"state":"PAUSED"}]],"lacks":{"beef":3}}',
]


def test_version_1_of_a_reports_changes_gives_each_feed_its_state_and_its_ages():
    peer = PeerFeeds()
    for changes in CHANGES:
        stored = json.dumps({"v": 1, "worker": "w", "planned": ["g"], "feeds": [], "changes": json.loads(changes)})
        peer = peer.after(REPORT.decode(stored.encode(), "control"), 100)
    found = [(each.id, each.state, each.lag_seconds, each.last_commit_age_seconds) for each in peer.statuses(103)]
    assert found == [("b", "RUNNING", 0.5, 5.0), ("c", "PAUSED", 3.5, 5.0)]
    assert peer.following and peer.lacks == {"beef": 3}
