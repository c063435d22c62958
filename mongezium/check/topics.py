"""The checks of the brokers, the worker's own topics and those that it writes to."""

from itertools import groupby

from mongezium.check import kafka
from mongezium.check.findings import Service
from mongezium.errors import Fault
from mongezium.kafka.cluster import Cluster, Topic
from mongezium.registry import CreateTopics
from mongezium.registry.connector import Connector
from mongezium.state.compacted import require_compacted


def check_kafka(service: Service, cluster: Cluster, routed: list[str]) -> None:
    """`routed` names the mappings that cannot do without the state topic."""
    settings = cluster.settings

    def transactions() -> str:
        kafka.try_transactions(settings)
        return "This user may use transactions."

    service.reach("brokers", lambda: kafka.describe_cluster(cluster))
    if not settings.consumer.items() <= settings.producer.items():
        service.test("consumer", "stream.consumer", lambda: kafka.describe_consumer_cluster(settings))
    if settings.transactional:
        service.test("transactions", settings.transactional_id("*"), transactions)
    names = [settings.state_topic, settings.control_topic]
    found = service.ask("internal_topic", names, lambda: kafka.inspect_topics(cluster, names, kafka.INTERNAL_TOPIC))
    for name, topic in (found or {}).items():
        _judge_internal_topic(service, name, topic, routed if name == settings.state_topic else [])
    state = (found or {}).get(settings.state_topic)
    if isinstance(state, Topic) and (state.config or {}).get("cleanup.policy") == "compact":
        accepted = "Kafka accepts this machine's time."
        service.test("clock", state.name, lambda: accepted if kafka.try_clock(settings) else "")


def _judge_internal_topic(service: Service, name: str, topic: Topic | Fault | None, needed_by: list[str]) -> None:
    if isinstance(topic, Fault) and topic.code == "topic_denied" and needed_by:
        cause = f"{topic.cause} The position of {', '.join(needed_by)} can be kept nowhere else."
        topic = Fault("state_topic_needed", cause, topic.cure)
    elif isinstance(topic, Fault) and topic.code == "topic_denied":
        cure = f"{topic.cure} Until then, run one worker only: positions are kept in record headers alone."
        service.note("internal_topic", name, "warning", Fault(topic.code, topic.cause, cure))
        return
    try:
        if isinstance(topic, Topic):
            require_compacted(topic)
    except Fault as fault:
        topic = fault
    _judge_topic(service, "internal_topic", name, topic)


def check_written(service: Service, cluster: Cluster, written: dict[str, CreateTopics | None]) -> None:
    for create, names in groupby(sorted(written), written.get):
        check_topics(service, cluster, list(names), create)


def note_routed(service: Service, connector: Connector) -> None:
    """Its own topic is only a name, and those that its records name are not known yet."""
    name, cause = connector.mapping.name, "Each of its records names its own topic"
    if connector.create_topics:
        service.passed("routing", name, f"{cause}, which the worker creates if it is missing.")
    else:
        cure = "Create every topic that its records name, or set `createTopics`."
        fault = Fault("topics_unknown", f"{cause}, so it cannot be told whether those exist.", cure)
        service.note("routing", name, "warning", fault)


def check_topics(service: Service, cluster: Cluster, names: list[str], create: CreateTopics | None) -> None:
    found = service.ask("topic", names, lambda: kafka.inspect_topics(cluster, names, create))
    for name, topic in (found or {}).items():
        _judge_topic(service, "topic", name, topic)


def _judge_topic(service: Service, check: str, name: str, topic: Topic | Fault | None) -> None:
    if isinstance(topic, Fault):
        service.note(check, name, "failed", topic)
    elif topic is None:
        service.passed(check, name, "The worker can create it. Read and Write are checked once it exists.")
    elif topic.config is None:
        hidden = Fault(
            "topic_settings_denied",
            f"Topic {name}: its size limit and cleanup policy are hidden from this Kafka user.",
            f"Grant it DescribeConfigs on topic {name}.",
        )
        service.note(check, name, "unchecked", hidden)
    else:
        partitions = f"{topic.partitions} partition{'s' * (topic.partitions != 1)}"
        service.passed(check, name, f"It has {partitions} and cleanup.policy={topic.config.get('cleanup.policy')}.")
