"""`mongezium avro-schema`."""


def avro_schema() -> None:
    raise NotImplementedError
