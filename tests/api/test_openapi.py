"""Generated requests, checked against the OpenAPI document."""

import pytest

from tests.api.connect import call, config, start


@pytest.mark.slow
@pytest.mark.long
def test_no_generated_request_gets_a_500_or_an_undocumented_reply(rig):
    import schemathesis
    from hypothesis import HealthCheck, Phase, given, settings, strategies
    from schemathesis.specs.openapi import checks

    worker, orders = start(rig), config(rig, "orders")
    schema = schemathesis.openapi.from_dict(worker.get("/openapi.json").json())
    wanted = [
        schemathesis.checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) > 25
    for operation in operations:
        worker.http.put("/connectors/c/config", json=orders).raise_for_status()
        call(worker, "PUT", "/connectors/c/stop", 204)
        known = "MongeziumConnector" if "plugins" in operation.path else "c"
        cases = strategies.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

        @settings(
            max_examples=25,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(case=cases, name=strategies.sampled_from([known, None]))
        def exchange(case, name):
            # A generated URL would have the worker dial a host that is not the test's.
            if "mongodb" in repr(case.body).lower():
                return
            if name and "name" in (case.path_parameters or {}):
                case.path_parameters["name"] = name
            case.call_and_validate(base_url=worker.url, checks=wanted)

        exchange()
    call(worker, "GET", "/healthz", 200)
