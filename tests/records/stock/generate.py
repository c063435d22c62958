"""Seeded random cases."""

import struct
from base64 import b64encode
from contextlib import suppress

from mongezium.records.data import DATE, DECIMAL, TIME, TIMESTAMP, DataError
from mongezium.records.java.dates import DateFormat

from .cases import NOTHING, bare, record, record_of, step, transformed, transforms_of

NAMES = ["id", "_id", "a", "b", "Aa", "BB", "a.b", "total", "when", "customer", "é", "😀", "sku", "x_y", "n", "items"]
TEXTS = [
    *("", "a", "true", "TRUE", "0", "-7", "+12", "128", "70000", "9223372036854775808", " 1", "1.5", "1e3", "-0", "٣"),
    *("1.5f", " 2d ", "NaN", "-Infinity", "inf", "0x1p3", "1_0", ".5", "1e400", "1.00000005960464477539062500001"),
    *("2024-02-29", "2024-13-40T25:61:61.1234Z", 'q"\\', "\\u001f\x1f\x7f\n\t\b", "é漢😀\u2028"),
]
FLOATS = [0.0, -0.0, 1.0, -1.5, 0.1, 0.999, 1e-3, 1e7, 300.7, 3e9, -1e19, 2e23, 1e300, 5e-324, 1e-45, 2.0**-96, 2.0**90]
CASTS = ["int8", "int16", "int32", "int64", "float32", "float64", "boolean", "string"]
PATTERNS = [
    *("yyyy-MM-dd", "yyyyMMdd", "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "yyyy-MM-dd HH:mm:ssZ"),
    *("yyyyMMddHHmmssSSS", "dd/MM/yy h:mm a", "EEE, d MMM yyyy HH:mm:ss z", "EEEE MMMM d, y G", "YYYY-MM-dd"),
    *("YYYY-'W'ww-u", "yyyy.DDD kk''mm", "HH:mm:ss", "K:m:s a X", "yyyy-MM-dd HH:mm:ss.SSSSSS XX", "yyyy LLLL W E"),
    *("yyyy MM F EEE", "yyyy w", "ddMMMyyyy zzzz", "'o''clock' H", "yyyy-MM W", "yyyy-MM E", "d-M-y GGGG"),
]
LITERALS = [
    *TEXTS,
    *("null", "false", "1.0", "1.10", "007", "10:30", "1,2", "1.2.3", "1e39", "1e309", "0.1234567891", "true,x", "v1"),
    *("12:30:00.000Z", "2024-02-29T12:30:00.000Z", "2024-02-29T00:00:00.000Z", "1969-01-01", "2024-1-1 x", "[]", "{}"),
]


def integer(rng, bits):
    half = 1 << (bits - 1)
    return rng.choice([0, 1, -1, half - 1, -half, rng.randrange(-half, half), rng.randrange(100)])


def millis(rng):
    return rng.choice(
        [
            rng.randrange(2 * 10**12),
            rng.randrange(20_000) * 86_400_000,
            rng.randrange(-(10**8), 10**8),
            rng.choice([-1, 1]) * rng.randrange(10**13 * 2, 10**15),
        ]
    )


def double(rng):
    drawn = struct.unpack("d", rng.randbytes(8))[0], struct.unpack("f", rng.randbytes(4))[0]
    return rng.choice([*drawn, rng.choice(FLOATS), rng.uniform(-1000, 1000), 2.0 ** rng.randrange(-150, 128)])


def schema(rng, depth=0):
    scalars = ["int8", "int16", "int32", "int64", "float", "double", "boolean", "string", "string", "bytes"]
    kind = rng.choice([*scalars, DATE, TIME, TIMESTAMP, DECIMAL, *["struct", "struct", "array", "map"] * (depth < 3)])
    if depth == 0 and rng.random() < 0.85:
        kind = "struct"
    made = {"type": {DATE: "int32", TIME: "int32", TIMESTAMP: "int64", DECIMAL: "bytes"}.get(kind, kind)}
    made["optional"] = rng.random() < 0.6
    if kind != made["type"]:
        made |= {
            "name": kind,
            "version": 1,
            "parameters": {"scale": str(rng.randint(-2, 9))} if kind == DECIMAL else {},
        }
    elif rng.random() < 0.3:
        made |= {"name": "shop.Thing", "version": 2, "doc": "A “thing”", "parameters": {"z": "1", "a": "2"}}
    if kind == "struct":
        names = rng.sample(NAMES, rng.randint(0, 3) if depth else rng.randint(1, 7))
        made["fields"] = [schema(rng, depth + 1) | {"field": name} for name in names]
    elif kind == "array":
        made["items"] = schema(rng, depth + 1)
    elif kind == "map":
        made |= {"keys": {"type": rng.choice(["string", "int32"])}, "values": schema(rng, depth + 1)}
    elif rng.random() < 0.3:
        made["default"] = 1.5 if kind in ("float", "double") else payload(rng, made | {"optional": False})
    return made


def payload(rng, schema):
    if schema.get("optional") and rng.random() < 0.25:
        return None
    match schema.get("name") if schema.get("version") == 1 else schema["type"]:
        case "struct":
            return {each["field"]: payload(rng, each) for each in schema["fields"]}
        case "array":
            return [payload(rng, schema["items"]) for _ in range(rng.randint(0, 2))]
        case "map":
            entries = {payload(rng, schema["keys"]): payload(rng, schema["values"]) for _ in range(rng.randint(0, 3))}
            return entries if schema["keys"]["type"] == "string" else list(entries.items())
        case "float" | "double":
            return repr(double(rng)).replace("nan", "NaN").replace("inf", "Infinity")
        case "boolean":
            return rng.random() < 0.5
        case "string":
            return rng.choice(TEXTS)
        case "int8" | "int16" | "int32" | "int64" as kind:
            return integer(rng, int(kind[3:]))
        case kind if kind in (DATE, TIME, TIMESTAMP):
            return {DATE: millis(rng) // 86_400_000, TIME: millis(rng) % 86_400_000, TIMESTAMP: millis(rng)}[kind]
    return b64encode(rng.randbytes(rng.choice([1, 2, 3, 12]))).decode()


def schemaless(rng, depth=0):
    if rng.random() < (0.9 if depth == 0 else 0.3 / depth):
        return {name: schemaless(rng, depth + 1) for name in rng.sample(NAMES, rng.randint(0, 3 if depth else 14))}
    if rng.random() < 0.1:
        return [schemaless(rng, depth + 2) for _ in range(rng.randint(0, 2))]
    return rng.choice([None, True, rng.choice(TEXTS), rng.choice(TEXTS), integer(rng, 64), millis(rng), double(rng)])


def wrapped(rng, described):
    return {"schema": described, "payload": payload(rng, described)} if described else bare(schemaless(rng))


def random_step(rng, current):
    """One whose options mostly name what the record has by now."""
    role = rng.choice(["Key", "Value", "Value"])
    datum = current.key if role == "Key" else current.value
    present = list(datum.schema.by_name) if datum.schema else list(datum.value) if type(datum.value) is dict else []

    def name():
        return rng.choice(present if present and rng.random() < 0.9 else NAMES)

    def names(most=3):
        return list(dict.fromkeys(name() for _ in range(rng.randint(1, most))))

    def some(**options):
        return {key: each for key, each in options.items() if rng.random() < 0.5}

    nulls, moved = some(replace_null_with_default=rng.choice(["true", "false"])), names()
    path = ".".join(f"`{each}`" if "." in each else each for each in (name(), *rng.sample(NAMES, rng.randint(0, 1))))
    inserted = some(topic_field="topic!", partition_field="p?", timestamp_field=rng.choice(["at", "at!"]))
    replaced = some(include=",".join(names(6)), exclude=", ".join(names()), renames=f"{name()}:{rng.choice(NAMES)}")
    precision = rng.choice(["seconds", "milliseconds", "microseconds", "nanoseconds"])
    converted = {
        "target_type": rng.choice(["string", "unix", "Date", "Time", "Timestamp"]),
        "format": rng.choice(PATTERNS),
    }
    headers = ",".join(rng.choices(["h", "i", "j"], k=len(moved)))
    # Copying without a schema keeps the map's order, on purpose.
    operation = rng.choice(["move", "copy"]) if datum.schema else "move"
    steps = [
        step(f"Cast${role}", spec=",".join(f"{each}:{rng.choice(CASTS)}" for each in names(2)), **nulls),
        step(f"Cast${role}", spec=f"{name()}:string", **nulls),
        step("DropHeaders", headers=rng.choice(["h", "i,j"])),
        step(f"ExtractField${role}", field=name(), **nulls),
        step(f"ExtractField${role}", field=path, field_syntax_version="V2", **nulls),
        step(f"Flatten${role}", **some(delimiter="_")),
        step(f"HeaderFrom${role}", fields=",".join(moved), headers=headers, operation=operation, **nulls),
        step(f"HoistField${role}", field=name()),
        step(f"InsertField${role}", static_field=rng.choice([*NAMES, "s!"]), static_value=" 7 ", **inserted, **nulls),
        step("InsertHeader", header=rng.choice(["h", "i"]), value_literal=rng.choice(LITERALS)),
        step(
            f"MaskField${role}",
            fields=",".join(names()),
            **some(replacement=rng.choice(["***", "300", "-1.50"])),
            **nulls,
        ),
        step("RegexRouter", regex=rng.choice([r"(\w+)\.(.*)", "(s|.*)", "(.*?)", "(x)?.*s"]), replacement="t-$1"),
        step(f"ReplaceField${role}", **replaced, **nulls),
        step(f"TimestampConverter${role}", field=name(), **converted, **some(unix_precision=precision), **nulls),
        step("TimestampRouter", **some(topic_format="${timestamp}.${topic}", timestamp_format="YYYY.ww")),
        step("ValueToKey", fields=",".join(names(7)), **nulls),
    ]
    if not present:
        steps += [step(f"TimestampConverter${role}", **converted, unix_precision=precision)] * 3
    # A logical type's name is treated otherwise, on purpose.
    if not (datum.schema and datum.schema.name in (DATE, DECIMAL, TIME, TIMESTAMP)):
        steps += [step(f"Cast${role}", spec=rng.choice(CASTS))] * (1 if present else 4)
    steps += [step(f"SetSchemaMetadata${role}", **(some(schema_name="n.N") or {"schema_version": "3"}), **nulls)]
    return rng.choice(steps)


def chain_case(rng):
    with_schemas = rng.random() < 0.6
    key, value = (schema(rng) if with_schemas else None for _ in range(2))
    records = [
        record(wrapped(rng, value), wrapped(rng, key), timestamp=rng.choice([None, abs(millis(rng)), abs(millis(rng))]))
        for _ in range(2)
    ]
    chain, current = [], record_of(records[0])
    for _ in range(rng.randint(0, 5)):
        candidate = random_step(rng, current)
        with suppress(DataError):
            current = transformed(transforms_of([candidate]), current)
            chain.append(candidate)
            continue
        if rng.random() < 0.3:
            chain.append(candidate)
            break
    return {"chain": chain, "records": [*records, records[0] | {"value": NOTHING}]}


def date_case(rng):
    """Writes dates, and reads them as written and with a character changed."""
    pattern, moments = rng.choice(PATTERNS), [millis(rng) for _ in range(4)]
    if rng.random() < 0.4:
        chain = [step("TimestampConverter$Value", target_type="string", format=pattern)]
        return {"chain": chain, "records": [record(bare(each)) for each in moments]}
    texts = [DateFormat(pattern).format(each) for each in moments]
    for text in texts[:3]:
        at = rng.randrange(len(text))
        texts.append(text[:at] + rng.choice(["", " ", "0", "9", "x", "-"]) + text[at + rng.randint(0, 1) :])
    for zone in ("Z", "+0000", "UTC"):
        offset = rng.choice(["+02", "-0530", "+05:45", "GMT", "GMT+1:30", "gmt-11:00", "+2400", "Z", "utc"])
        texts += [texts[0].replace(zone, offset)] * (zone in texts[0])
    chain = [step("TimestampConverter$Value", target_type="unix", format=pattern)]
    return {"chain": chain, "records": [record(bare(each)) for each in texts]}


def regex_case(rng):
    pieces = [
        *(
            r"\w",
            ".",
            r"\.",
            "[a-m]",
            "[^.]",
            "(a|ab)",
            "(?<n>[a-z])",
            r"\Q.\E",
            r"\p{Alpha}",
            r"\p{Punct}",
            r"\P{Digit}",
        ),
        *(
            "[a-z&&[^b]]",
            "[a[0-9]-]",
            "[^a[.]]",
            r"[\w&&[^_]&&\P{Upper}]",
            "[[a-b][._]]",
            "[]a]",
            "[a-c&&b-z]",
            "(?:b.)",
        ),
    ]
    repeated = [
        each + rng.choice(["", "*", "+", "?", "*?", "*+", "{1,2}"]) for each in rng.sample(pieces, rng.randint(1, 3))
    ]
    regex = rng.choice(["", "(?i)", "^"]) + f"({repeated[0]})" + "".join(repeated[1:]) + rng.choice(["", ".*", "$"])
    chain = [step("RegexRouter", regex=regex, replacement=rng.choice(["x$1", "$0.$1", "$10", r"\a$1"]))]
    topics = ("".join(rng.choices("aabbcB._-1", k=rng.randint(1, 4))) for _ in range(6))
    return {"chain": chain, "records": [record(NOTHING, topic=each) for each in topics]}


def literal(rng, nested=False):
    """An array or a map. Those within it are all alike, as only then is its schema the same as Java's."""
    scalars = ["1", "300", "1.5", "true", "null", '"a"', '"b c"', '"a: 1"', '"2024-02-29"', "x", "3e39"]
    choices = rng.sample(scalars, 2) + ([] if nested else [literal(rng, nested=True)])
    gap, elements = rng.choice(["", " "]), rng.choices(choices, k=rng.randint(0, 3))
    if rng.random() < 0.5:
        return "[" + f",{gap}".join(elements) + rng.choice(["]", " ]", ",]", "]" if nested else ""])
    return "{" + f",{gap}".join(f'"{name}":{gap}{each}' for name, each in zip(NAMES, elements, strict=False)) + "}"


def literal_case(rng):
    text = rng.choice([literal(rng), rng.choice(LITERALS)])
    return {"chain": [step("InsertHeader", header="h", value_literal=text)], "records": [record(NOTHING)]}
