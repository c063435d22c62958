import com.fasterxml.jackson.databind.ObjectMapper;
import com.mongodb.kafka.connect.source.MongoSourceConfig;
import com.mongodb.kafka.connect.source.producer.SchemaAndValueProducers;
import io.apicurio.registry.serde.avro.NonRecordContainer;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.*;
import java.util.*;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.json.JsonConverter;
import org.bson.RawBsonDocument;

/** Each line is a config and some documents. Prints what the connector and two converters make of each document. */
class MongoKafkaOracle {
    record Given(Map<String, String> config, List<String> documents) {}

    public static void main(String[] arguments) throws Exception {
        var mapper = new ObjectMapper();
        var json = new JsonConverter();
        json.configure(Map.of("schemas.enable", "true"), false);
        var hex = HexFormat.of();
        var lines = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        var out = new PrintStream(new BufferedOutputStream(System.out), false, "UTF-8");
        for (String line; (line = lines.readLine()) != null; ) {
            var given = mapper.readValue(line, Given.class);
            var producer = SchemaAndValueProducers.createValueSchemaAndValueProvider(new MongoSourceConfig(given.config));
            for (var document : given.documents) {
                var made = new HashMap<String, String>();
                try {
                    var value = producer.get(new RawBsonDocument(hex.parseHex(document)));
                    made.put("json", hex.formatHex(json.fromConnectData("t", value.schema(), value.value())));
                    var avro = new AvroData(1);
                    var schema = avro.fromConnectSchema(value.schema());
                    var datum = avro.fromConnectData(value.schema(), value.value());
                    var bytes = new ByteArrayOutputStream();
                    new GenericDatumWriter<>(schema).write(
                            datum instanceof NonRecordContainer<?> wrapped ? wrapped.getValue() : datum,
                            EncoderFactory.get().directBinaryEncoder(bytes, null));
                    made.putAll(Map.of("schema", schema.toString(), "avro", hex.formatHex(bytes.toByteArray())));
                } catch (RuntimeException error) {
                    made.put("error", error.toString());
                }
                out.println(mapper.writeValueAsString(made));
            }
        }
        out.flush();
    }
}
