import com.mongodb.kafka.connect.source.json.formatter.SimplifiedJson;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.bson.RawBsonDocument;
import org.bson.json.*;

/** For each line of hexadecimal BSON, prints the driver's JSON in six dialects, a line each. */
@SuppressWarnings("deprecation")
public class JavaOracle {
    public static void main(String[] arguments) throws IOException {
        var dialects = List.of(
            mode(JsonMode.STRICT).build(),
            mode(JsonMode.RELAXED).build(),
            mode(JsonMode.EXTENDED).build(),
            new SimplifiedJson().getJsonWriterSettings(),
            tight(JsonMode.STRICT),
            tight(JsonMode.RELAXED));
        try (var out = new PrintWriter(System.out, false, StandardCharsets.UTF_8)) {
            new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
                var document = new RawBsonDocument(HexFormat.of().parseHex(line));
                dialects.forEach(settings -> out.println(document.toJson(settings)));
            });
        }
    }

    static JsonWriterSettings.Builder mode(JsonMode mode) {
        return JsonWriterSettings.builder().outputMode(mode);
    }

    static JsonWriterSettings tight(JsonMode mode) {
        return mode(mode).indent(true).indentCharacters("").newLineCharacters("").build();
    }
}
