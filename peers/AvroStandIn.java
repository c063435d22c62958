import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.storage.Converter;

/** Confluent's wire format around Apicurio's AvroData, which descends from Confluent's. */
public class AvroStandIn implements Converter {
    private static final HttpClient HTTP = HttpClient.newHttpClient();
    private static final ObjectMapper JSON = new ObjectMapper();

    private final AvroData avro = new AvroData(100);
    // Confluent's asks once for each schema too, and the benchmarks time this one.
    private final Map<String, Map<org.apache.avro.Schema, Integer>> ids = new HashMap<>();
    private String registry;
    private String role;

    @Override
    public void configure(Map<String, ?> settings, boolean isKey) {
        registry = (String) settings.get("schema.registry.url");
        role = isKey ? "key" : "value";
    }

    @Override
    public byte[] fromConnectData(String topic, Schema schema, Object value) {
        if (value == null) return null;
        var written = avro.fromConnectSchema(schema);
        var datum = avro.fromConnectData(schema, value);
        if (datum instanceof io.apicurio.registry.serde.avro.NonRecordContainer<?> wrapped) datum = wrapped.getValue();
        // An optional record is registered as the record itself.
        if (written.isUnion() && datum instanceof org.apache.avro.generic.GenericRecord record) {
            written = record.getSchema();
        }
        try {
            var bytes = new ByteArrayOutputStream();
            bytes.write(ByteBuffer.allocate(5).put((byte) 0).putInt(idOf(topic, written)).array());
            new GenericDatumWriter<>(written).write(datum, EncoderFactory.get().directBinaryEncoder(bytes, null));
            return bytes.toByteArray();
        } catch (IOException | InterruptedException error) {
            throw new DataException(error);
        }
    }

    private int idOf(String topic, org.apache.avro.Schema schema) throws IOException, InterruptedException {
        var known = ids.computeIfAbsent(topic, name -> new HashMap<>());
        var id = known.get(schema);
        if (id == null) known.put(schema, id = register(topic, schema.toString()));
        return id;
    }

    private int register(String topic, String schema) throws IOException, InterruptedException {
        var request = HttpRequest.newBuilder(URI.create(registry + "/subjects/" + topic + "-" + role + "/versions"))
                .version(HttpClient.Version.HTTP_1_1)
                .POST(HttpRequest.BodyPublishers.ofString(JSON.writeValueAsString(Map.of("schema", schema))));
        return JSON.readTree(HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString()).body()).get("id").asInt();
    }

    @Override
    public SchemaAndValue toConnectData(String topic, byte[] value) {
        throw new UnsupportedOperationException("Only source connectors are compared.");
    }
}
