from benchmarks.chart import draw
from benchmarks.markdown import page
from benchmarks.measuring import Mark, Stopwatch
from benchmarks.results import Results
from benchmarks.targets import verdicts


def inserts(scale=1, **rates):
    runs = {name.replace("_", "-"): [{"rate": rate} for rate in each] for name, each in rates.items()}
    return {"title": "Inserts", "note": "", "scale": scale, "runs": runs}


def against_peers(results):
    return next(each for each in verdicts(results) if each["target"] == "Inserts, times the faster peer")


def test_the_median_is_judged_against_the_faster_peer():
    results = Results(scenarios={"inserts": inserts(mongezium=[10, 20, 900], debezium=[5], mongo_kafka=[10])})
    assert (against_peers(results)["value"], against_peers(results)["holds"]) == (2, False)


def test_a_peer_that_failed_gives_no_verdict():
    results = Results(scenarios={"inserts": inserts(mongezium=[100], debezium=[5], mongo_kafka=[5])})
    results.runs("inserts")["debezium"].append({"error": "stalled"})
    assert against_peers(results)["holds"] is None


def test_saved_peers_are_compared_with_a_later_run_of_the_same_scale_only(tmp_path):
    Results(scenarios={"inserts": inserts(mongezium=[1], debezium=[5], mongo_kafka=[10])}).write(tmp_path / "r", [])
    results = Results.read(tmp_path / "r")
    results.merge("inserts", inserts(mongezium=[40]))
    assert against_peers(results)["holds"] is True
    assert "From an earlier run: debezium, mongo-kafka." in page(results)
    results.merge("inserts", inserts(scale=0.1, mongezium=[40]))
    assert against_peers(results)["holds"] is None


def test_a_drain_that_arrived_in_one_step_gives_no_verdict():
    results = Results(scenarios={"inserts": inserts(mongezium=[100], debezium=[5], mongo_kafka=[5])})
    results.runs("inserts")["debezium"][0]["one_step"] = True
    assert against_peers(results)["holds"] is None


def test_the_bare_loop_is_given_by_the_same_measure_and_changes_no_verdict():
    results = Results({"cores": 2, "mongodb": "8.0", "kafka": "4.3"})
    results.merge("inserts", inserts(mongezium=[20], loop=[35], debezium=[5], mongo_kafka=[10]))
    assert "| Inserts, times the faster peer | at least 3 | 2 | 3.5 | missed |" in page(results)
    assert "Bare loop" in draw(results)


def test_each_config_is_judged_against_its_own_peer_and_the_worst_is_listed_first():
    rates = {"mongezium unwrap": [30], "debezium unwrap": [10], "mongezium match": [40], "mongo-kafka match": [20]}
    results = Results(scenarios={"configs": inserts(**rates)})
    judged = {each["target"]: each["holds"] for each in verdicts(results) if each["holds"] is not None}
    assert judged == {"Config unwrap, times debezium": True, "Config match, times mongo-kafka": False}
    assert page(results).index("| match |") < page(results).index("| unwrap |")


def timed(*marks, warm_up=0):
    watch = Stopwatch({})
    watch.marks = [Mark(at, seen, {}) for at, seen in marks]
    return watch.figures(0, warm_up=warm_up)["rate"]


def test_a_first_commit_that_shows_in_two_steps_is_not_counted_as_speed():
    assert timed((5, 10), (5.03, 1000), (6.03, 2000)) == 1000


def test_a_warm_up_is_left_out_of_the_rate_but_takes_at_most_half_of_the_events():
    assert timed((1, 10), (3, 100), (4, 1100), (5, 2100), warm_up=2) == 1000
    assert timed((1, 10), (2, 1000), (3, 2000), warm_up=9) == 1000
