"""A connector's state, where it has no feed to take it from."""

from concurrent.futures import ThreadPoolExecutor


def test_a_pattern_that_matches_nothing_reads_running_while_requests_are_served(rig):
    rig.registry([{"name": "none", "namespacePattern": rf"{rig.name}\..*", "topic": "{db}.{collection}"}])
    worker = rig.start()
    worker.wait_state("RUNNING", "none")
    with ThreadPoolExecutor(2) as pool:
        requests = [pool.submit(worker.get, "/connectors/none/offsets") for _ in range(100)]
        states = [worker.mapping("none")["state"] for _ in range(200)]
    assert {each.result().status_code for each in requests} == {200}
    assert set(states) == {"RUNNING"}
