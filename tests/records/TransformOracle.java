import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.*;
import java.net.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;
import org.apache.kafka.connect.transforms.Transformation;

/** Each line names a plugin's folder, a chain of transforms and records. It answers with what each record becomes. */
class TransformOracle {
    static final ObjectMapper JSON = new ObjectMapper();
    static final JsonConverter READER = new JsonConverter(), WRITER = new JsonConverter();
    static final Map<String, ClassLoader> PLUGINS = new HashMap<>();

    public static void main(String[] arguments) throws Exception {
        READER.configure(Map.of("replace.null.with.default", "false"), false);
        WRITER.configure(Map.of(), false);
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        for (String line; (line = lines.readLine()) != null; ) {
            var request = JSON.readTree(line);
            var answers = JSON.createArrayNode();
            for (var record : request.get("records")) {
                try {
                    answers.add(transformed(request, record));
                } catch (RuntimeException failure) {
                    answers.add(failure.toString());
                }
            }
            out.println(JSON.writeValueAsString(answers));
        }
        out.flush();
    }

    /** With new instances, since some cache a schema under a key that does not determine it. */
    @SuppressWarnings("unchecked")
    static JsonNode transformed(JsonNode request, JsonNode given) throws Exception {
        var key = READER.toConnectData("", bytes(given.get("key")));
        var value = READER.toConnectData("", bytes(given.get("value")));
        var record = new SourceRecord(
            null, null, given.get("topic").asText(), key.schema(), key.value(), value.schema(), value.value());
        for (var each : request.get("transforms")) {
            var kind = plugin(request.get("plugin").asText()).loadClass(each.get("type").asText());
            var transform = (Transformation<SourceRecord>) kind.getConstructor().newInstance();
            transform.configure(JSON.convertValue(each, Map.class));
            if ((record = transform.apply(record)) == null) return JSON.nullNode();
        }
        ObjectNode answer = JSON.createObjectNode()
            .put("topic", record.topic())
            .put("key", text(WRITER.fromConnectData("", record.keySchema(), record.key())))
            .put("value", text(WRITER.fromConnectData("", record.valueSchema(), record.value())))
            .put("timestamp", record.timestamp())
            .put("partition", record.kafkaPartition());
        var headers = answer.putArray("headers");
        for (var each : record.headers()) {
            var written = new SimpleHeaderConverter().fromConnectHeader("", each.key(), each.schema(), each.value());
            headers.addArray().add(each.key()).add(text(written));
        }
        return answer;
    }

    static ClassLoader plugin(String folder) throws IOException {
        if (!PLUGINS.containsKey(folder)) {
            var jars = new ArrayList<URL>();
            for (var each : new File(folder).listFiles()) jars.add(each.toURI().toURL());
            PLUGINS.put(folder, new URLClassLoader(jars.toArray(URL[]::new), ClassLoader.getSystemClassLoader()));
        }
        return PLUGINS.get(folder);
    }

    static byte[] bytes(JsonNode text) {
        return text.isNull() ? null : text.asText().getBytes(StandardCharsets.UTF_8);
    }

    static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
    }
}
