from benchmarks.results import Results
from benchmarks.targets import verdicts


def inserts(scale=1, **rates):
    runs = {name.replace("_", "-"): [{"rate": rate} for rate in each] for name, each in rates.items()}
    return {"scale": scale, "runs": runs}


def against_peers(results):
    return next(each for each in verdicts(results) if each["target"] == "Inserts, times the faster peer")


def test_the_median_is_judged_against_the_faster_peer():
    results = Results(scenarios={"inserts": inserts(mongezium=[10, 30, 900], debezium=[5], mongo_kafka=[10])})
    assert (against_peers(results)["value"], against_peers(results)["holds"]) == (3, False)


def test_a_peer_that_failed_gives_no_verdict():
    results = Results(scenarios={"inserts": inserts(mongezium=[100], debezium=[5], mongo_kafka=[5])})
    results.runs("inserts")["debezium"].append({"error": "stalled"})
    assert against_peers(results)["holds"] is None


def test_saved_peers_are_compared_with_a_later_run_of_the_same_scale_only(tmp_path):
    Results(scenarios={"inserts": inserts(mongezium=[1], debezium=[5], mongo_kafka=[10])}).write(tmp_path / "r", [])
    results = Results.read(tmp_path / "r")
    results.merge("inserts", inserts(mongezium=[40]))
    assert against_peers(results)["holds"] is True
    results.merge("inserts", inserts(scale=0.1, mongezium=[40]))
    assert against_peers(results)["holds"] is None
