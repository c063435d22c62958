import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.databind.*;
import com.fasterxml.jackson.databind.json.JsonMapper;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.Callable;
import org.apache.kafka.connect.data.*;
import org.apache.kafka.connect.data.Date;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.*;
import org.apache.kafka.connect.transforms.Transformation;

/**
 * Runs Kafka's own transforms and converters. The first line of input lists the converters, and each further line has a
 * chain and its records. Bytes are printed as Latin-1 text.
 */
@SuppressWarnings("unchecked")
public class StockOracle {
    static final ObjectMapper JSON = JsonMapper.builder()
        .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS).enable(JsonWriteFeature.ESCAPE_NON_ASCII).build();
    static final JsonConverter SCHEMAS = new JsonConverter();
    static final List<Converter> CONVERTERS = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        SCHEMAS.configure(Map.of(), false);
        var in = new BufferedReader(new InputStreamReader(System.in));
        for (var each : JSON.readTree(in.readLine())) {
            Converter converter = made(each);
            converter.configure(options(each), false);
            CONVERTERS.add(converter);
        }
        try (var out = new PrintWriter(System.out)) {
            for (String line; (line = in.readLine()) != null; )
                out.println(JSON.writeValueAsString(answer(JSON.readTree(line))));
        }
    }

    static <T> T made(JsonNode described) throws Exception {
        return (T) Class.forName(described.get("class").asText()).getConstructor().newInstance();
    }

    static Map<String, String> options(JsonNode described) {
        return JSON.convertValue(described.get("options"), Map.class);
    }

    static Map<String, Object> answer(JsonNode question) throws Exception {
        var chain = new ArrayList<Transformation<SourceRecord>>();
        for (var each : question.get("chain")) {
            Transformation<SourceRecord> transform = made(each);
            try {
                transform.configure(options(each));
            } catch (RuntimeException e) {
                return Map.of("refused", e.toString());
            }
            chain.add(transform);
        }
        var results = new ArrayList<>();
        for (var each : question.get("records")) {
            SchemaAndValue key = datum(each.get("key")), value = datum(each.get("value"));
            var record = new SourceRecord(
                null, null, each.get("topic").asText(), null, key.schema(), key.value(), value.schema(), value.value(),
                each.get("timestamp").isNull() ? null : each.get("timestamp").asLong());
            results.add(attempt(() -> transformed(record, chain)));
        }
        return Map.of("records", results, "options", chain.stream().map(each -> each.config().names()).toList());
    }

    static Object transformed(SourceRecord record, List<Transformation<SourceRecord>> chain) {
        for (var transform : chain)
            if ((record = transform.apply(record)) == null) return null;
        var headers = new ArrayList<>();
        for (var each : record.headers()) headers.add(List.of(each.key(), written(each.schema(), each.value())));
        return Map.of(
            "topic", record.topic(), "headers", headers,
            "key", written(record.keySchema(), record.key()), "value", written(record.valueSchema(), record.value()));
    }

    /** By each converter, and last by SimpleHeaderConverter. */
    static List<Object> written(Schema schema, Object value) {
        var all = new ArrayList<>();
        for (var converter : CONVERTERS) all.add(attempt(() -> converter.fromConnectData("t", schema, value)));
        all.add(attempt(() -> new SimpleHeaderConverter().fromConnectHeader("t", "h", schema, value)));
        return all;
    }

    static Object attempt(Callable<Object> work) {
        try {
            var result = work.call();
            return result instanceof byte[] bytes ? new String(bytes, StandardCharsets.ISO_8859_1) : result;
        } catch (Exception e) {
            return Map.of("error", e.toString());
        }
    }

    static SchemaAndValue datum(JsonNode node) {
        var schema = SCHEMAS.asConnectSchema(node.get("schema"));
        return new SchemaAndValue(schema, value(schema, node.get("payload")));
    }

    /** Unlike JsonConverter, this keeps a map's order, a null that has a default, and every float. */
    static Object value(Schema schema, JsonNode node) {
        if (node.isNull()) return null;
        if (schema != null && schema.type() == Schema.Type.STRUCT) {
            var struct = new Struct(schema);
            for (var field : schema.fields())
                if (node.hasNonNull(field.name())) struct.put(field, value(field.schema(), node.get(field.name())));
            return struct;
        }
        if (node.isContainerNode()) {
            var items = schema == null ? null : schema.valueSchema();
            var map = new LinkedHashMap<>();
            var list = new ArrayList<>();
            if (node.isObject()) node.properties().forEach(each -> map.put(each.getKey(), value(items, each.getValue())));
            else if (schema != null && schema.type() == Schema.Type.MAP)
                node.forEach(each -> map.put(value(schema.keySchema(), each.get(0)), value(items, each.get(1))));
            else {
                node.forEach(each -> list.add(value(items, each)));
                return list;
            }
            return map;
        }
        if (schema == null)
            return node.isTextual() ? node.asText() : node.isBoolean() ? node.asBoolean()
                : node.isIntegralNumber() ? (Object) node.asLong() : (Object) node.asDouble();
        return switch (schema.name() == null ? "" : schema.name()) {
            case Date.LOGICAL_NAME -> Date.toLogical(schema, node.asInt());
            case Time.LOGICAL_NAME -> Time.toLogical(schema, node.asInt());
            case Timestamp.LOGICAL_NAME -> Timestamp.toLogical(schema, node.asLong());
            case Decimal.LOGICAL_NAME -> Decimal.toLogical(schema, Base64.getDecoder().decode(node.asText()));
            default -> switch (schema.type()) {
                case INT8 -> (Object) (byte) node.asInt();
                case INT16 -> (short) node.asInt();
                case INT32 -> node.asInt();
                case INT64 -> node.asLong();
                case FLOAT32 -> Float.parseFloat(node.asText());
                case FLOAT64 -> Double.parseDouble(node.asText());
                case BOOLEAN -> node.asBoolean();
                case BYTES -> Base64.getDecoder().decode(node.asText());
                default -> node.asText();
            };
        };
    }
}
