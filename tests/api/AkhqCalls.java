import java.util.*;
import org.sourcelab.kafka.connect.apiclient.*;
import org.sourcelab.kafka.connect.apiclient.request.dto.*;
import org.sourcelab.kafka.connect.apiclient.request.post.PostConnectorRestart;
import org.sourcelab.kafka.connect.apiclient.rest.exceptions.InvalidRequestException;

/** Makes every call of AKHQ's client, and prints what each gave as name=value. Takes a URL, a token and a namespace. */
public class AkhqCalls {
    static final String NAME = "shop orders+1";
    static KafkaConnectClient client;

    public static void main(String[] arguments) throws Exception {
        client = new KafkaConnectClient(new Configuration(arguments[0]).useBasicAuth("akhq", arguments[1]));
        show("version", client.getConnectServerVersion().getVersion());
        plugins();
        var config = new HashMap<>(
            Map.of("connector.class", "MongeziumConnector", "namespace", arguments[2], "topic", arguments[2]));
        show("added", client.addConnector(new NewConnectorDefinition(NAME, config)).getName());
        await("RUNNING");
        config.put("tombstone", "true");
        show("updated", client.updateConnectorConfig(NAME, config).getConfig().get("tombstone"));
        reads();
        lifecycle();
        refusal("taken", () -> client.addConnector(new NewConnectorDefinition(NAME, config)));
        config.put("tombstnoe", "true");
        refusal("invalid", () -> client.updateConnectorConfig(NAME, config));
        refusal("inFile", () -> client.deleteConnector("listed"));
        show("deleted", client.deleteConnector(NAME));
        refusal("gone", () -> client.getConnector(NAME));
    }

    /** AKHQ builds its form from the reply to this nonsense config, and sorts the definitions by group. */
    static void plugins() {
        for (var plugin : client.getConnectorPlugins()) {
            var config = Map.of("connector.class", plugin.getClassName(), "topics", "getPlugins");
            var reply = client.validateConnectorPluginConfig(
                new ConnectorPluginConfigDefinition(plugin.getClassName(), config));
            var definitions = reply.getConfigs().stream().map(each -> each.getDefinition()).toList();
            var whole = definitions.stream().allMatch(each -> each.getGroup() != null && each.getDependents() != null);
            var named = definitions.stream().anyMatch(each -> each.getName().equals("name"));
            show("plugin " + plugin.getClassName(), plugin.getType() + " " + (whole && named));
        }
    }

    static void reads() {
        show("names", new TreeSet<>(client.getConnectors()));
        var all = client.getConnectorsWithAllExpandedMetadata();
        for (var each : all.getAllDefinitions()) {
            var status = all.getStatusForConnector(each.getName());
            var tasks = each.getTasks().get(0).getTask() == status.getTasks().get(0).getId();
            show("listed " + each.getName(), each.getType() + " " + each.getConfig().get("connector.class") + " " + tasks);
        }
        show("trace", all.getStatusForConnector("broken").getTasks().get(0).getTrace().contains("broken.json"));
        show("statuses", client.getConnectorsWithExpandedStatus().getAllStatuses().size());
        show("infos", client.getConnectorsWithExpandedInfo().getAllDefinitions().size());
        show("connector", client.getConnector(NAME).getName());
        show("config", client.getConnectorConfig(NAME).get("tombstone"));
        show("tasks", client.getConnectorTasks(NAME).size());
        show("task", client.getConnectorTaskStatus(NAME, 0).getId());
        show("topics", client.getConnectorTopics("listed").getTopics());
        show("topicsReset", client.resetConnectorTopics(NAME));
    }

    static void lifecycle() throws InterruptedException {
        show("paused", client.pauseConnector(NAME));
        await("PAUSED");
        show("stopped", client.stopConnector(NAME));
        show("resumed", client.resumeConnector(NAME));
        await("RUNNING");
        show("restarted", client.restartConnector(NAME));
        show("restartedWithTasks", client.restartConnector(new PostConnectorRestart(NAME).withIncludeTasks(true)));
        show("restartedTask", client.restartConnectorTask(NAME, 0));
        await("RUNNING");
    }

    static void await(String state) throws InterruptedException {
        var deadline = System.nanoTime() + 90_000_000_000L;
        while (client.getConnectorStatus(NAME).getTasks().stream().noneMatch(task -> task.getState().equals(state))) {
            if (System.nanoTime() > deadline) throw new IllegalStateException("The task is not " + state);
            Thread.sleep(100);
        }
    }

    static void refusal(String name, Runnable call) {
        try {
            call.run();
        } catch (InvalidRequestException error) {
            show(name, error.getErrorCode() + " " + error.getMessage().replace('\n', ' '));
        }
    }

    static void show(String name, Object value) {
        System.out.println(name + "=" + value);
    }
}
