"""From a Kafka Connect schema to the Avro schema that AvroConverter makes of it."""

from mongezium.records.serialisers.avro.binary import Schema, legal_full_name

_RENAMED = {"int32": "int", "int64": "long"}


def from_connect(schema: Schema, enclosing: str = "") -> object:
    made: Schema = {"type": _RENAMED.get(schema["type"], schema["type"])}
    notes = {key: schema[key] for key in ("version", "parameters", "default", "name") if key in schema}
    if schema["type"] == "struct":
        notes["name"] = legal_full_name(schema["name"])
        namespace, _, name = notes["name"].rpartition(".")
        made = {"type": "record", "name": name} | ({} if namespace == enclosing else {"namespace": namespace})
        made["fields"] = [_field(each, namespace) for each in schema["fields"]]
    elif schema["type"] == "array":
        made["items"] = from_connect(schema["items"], enclosing)
    made |= {f"connect.{key}": value for key, value in notes.items()}
    type_ = made if len(made) > 1 else made["type"]
    if not schema["optional"]:
        return type_
    # A union's default must be of its first type.
    return [type_, "null"] if "default" in schema else ["null", type_]


def _field(schema: Schema, namespace: str) -> Schema:
    made = {"name": schema["field"], "type": from_connect(schema, namespace)}
    return made | {"default": schema.get("default")} if schema["optional"] or "default" in schema else made
