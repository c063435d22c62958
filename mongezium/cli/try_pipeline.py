"""`mongezium try`."""


def try_pipeline() -> None:
    raise NotImplementedError
