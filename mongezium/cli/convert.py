"""`mongezium convert`."""


def convert() -> None:
    raise NotImplementedError
