# For `promtool test rules`. A check without `exp_alerts` expects silence.
rule_files: [../../helm/files/alerts.yaml]
tests:
  - name: A deployment is down only when its last worker is
    interval: 1m
    input_series:
      - series: mongezium_build_info{deployment="shop", instance="a"}
        values: 1 1 stale
      - series: mongezium_build_info{deployment="shop", instance="b"}
        values: 1+0x10 stale
    alert_rule_test:
      - {alertname: MongeziumDown, eval_time: 10m}
      - alertname: MongeziumDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, deployment: shop}
            exp_annotations:
              summary: No worker of shop answers.
              description: Start one before its position leaves the oplog; it resumes from its last commit.

  - name: Two workers that see one failure raise one alert
    interval: 1m
    input_series:
      - series: mongezium_mapping_state{deployment="shop", mapping="orders", state="FAILED", instance="a"}
        values: 0 0 1+0x5
      - series: mongezium_mapping_state{deployment="shop", mapping="orders", state="FAILED", instance="b"}
        values: 0 0 1+0x5
    alert_rule_test:
      - {alertname: MongeziumMappingFailed, eval_time: 1m}
      - alertname: MongeziumMappingFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders has failed.
              description: "`mongezium status` and /ui give the cause and the cure."

  - name: A long stall alerts whichever state it shows, but a takeover and a pause do not
    interval: 1m
    input_series:
      - series: mongezium_mapping_state{deployment="shop", mapping="orders", state="RESTARTING"}
        values: 1+0x3 0+0x6
      - series: mongezium_mapping_state{deployment="shop", mapping="orders", state="UNASSIGNED"}
        values: 0+0x3 1+0x6
      - series: mongezium_mapping_state{deployment="shop", mapping="moved", state="UNASSIGNED"}
        values: 0+0x4 1 1 0
      - series: mongezium_mapping_state{deployment="shop", mapping="paused", state="PAUSED"}
        values: 1+0x10
    alert_rule_test:
      - {alertname: MongeziumMappingNotRunning, eval_time: 4m}
      - alertname: MongeziumMappingNotRunning
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders is stalled, or no worker runs it.
              description: Check MongoDB and Kafka. `mongezium status` and /ui say what it waits for.

  - name: Lasting lag alerts unless the feed is paused
    interval: 1m
    input_series:
      - series: mongezium_lag_seconds{deployment="shop", mapping="orders"}
        values: 0 120+0x10
      - series: mongezium_feed_phase{deployment="shop", mapping="orders", phase="paused"}
        values: 0+0x10
      - series: mongezium_lag_seconds{deployment="shop", mapping="paused"}
        values: 0+600x10
      - series: mongezium_feed_phase{deployment="shop", mapping="paused", phase="paused"}
        values: 1+0x10
      - series: mongezium_lag_seconds{deployment="shop", mapping="quiet"}
        values: 1+0x10
    alert_rule_test:
      - {alertname: MongeziumLagHigh, eval_time: 4m}
      - alertname: MongeziumLagHigh
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders is 2m 0s behind MongoDB.
              description: If it is running, give it a `cursorGroup` of its own or `slices`, and add workers.

  - name: Headroom is judged against the window
    interval: 1m
    input_series:
      - series: mongezium_oplog_window_seconds{deployment="shop", connection="default"}
        values: 8000+0x70
      - series: mongezium_oplog_headroom_seconds{deployment="shop", connection="default", mapping="orders"}
        values: 7990+0x4 2000+0x5
      - series: mongezium_oplog_headroom_seconds{deployment="shop", connection="default", mapping="well"}
        values: 7990+0x10
    alert_rule_test:
      - {alertname: MongeziumOplogHeadroomLow, eval_time: 4m}
      - alertname: MongeziumOplogHeadroomLow
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, deployment: shop, connection: default, mapping: orders}
            exp_annotations:
              summary: orders has 25% of the oplog window left.
              description: Get it running, or enlarge the oplog with replSetResizeOplog. At zero, changes are lost.
      - {alertname: MongeziumOplogWindowShort, eval_time: 65m}

  - name: A small oplog alerts and a young one does not
    interval: 1m
    input_series:
      - series: mongezium_oplog_window_seconds{deployment="shop", connection="default"}
        values: 600+0x70
      - series: mongezium_oplog_window_seconds{deployment="shop", connection="young"}
        values: 10+60x70
    alert_rule_test:
      - {alertname: MongeziumOplogWindowShort, eval_time: 59m}
      - alertname: MongeziumOplogWindowShort
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, connection: default}
            exp_annotations:
              summary: The oplog of connection default holds only 10m 0s.
              description: A longer outage loses changes. Enlarge it with replSetResizeOplog.

  - name: Lasting replication lag alerts
    interval: 1m
    input_series:
      - series: mongezium_replication_lag_seconds{deployment="shop", connection="default"}
        values: 1+0x6 45+0x10
    alert_rule_test:
      - {alertname: MongeziumReplicationLagHigh, eval_time: 10m}
      - alertname: MongeziumReplicationLagHigh
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, connection: default}
            exp_annotations:
              summary: A secondary of connection default is 45s behind.
              description: Changes are delivered only once a majority of members hold them. Check rs.status().

  - name: A gap alerts for an hour
    interval: 1m
    input_series:
      - series: mongezium_last_gap_end_timestamp_seconds{deployment="shop", mapping="orders"}
        values: _ _ 100+0x70
    alert_rule_test:
      - {alertname: MongeziumGap, eval_time: 1m}
      - alertname: MongeziumGap
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders has a gap in its history.
              description: "`mongezium status` gives its times. `mongezium snapshot` sends every document again."
      - {alertname: MongeziumGap, eval_time: 65m}

  - name: New dead letters alert, even those from before the first scrape
    interval: 1m
    input_series:
      - series: mongezium_dead_letters_total{deployment="shop", mapping="orders"}
        values: 1+0x30 2+0x30
      - series: mongezium_dead_letters_total{deployment="shop", mapping="well"}
        values: 0+0x60
    alert_rule_test:
      - alertname: MongeziumDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders sent records to its dead-letter topic.
              description: Its own topic lacks those changes. Read the dead letters for the cause.
      - {alertname: MongeziumDeadLetters, eval_time: 25m}
      - alertname: MongeziumDeadLetters
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders sent records to its dead-letter topic.
              description: Its own topic lacks those changes. Read the dead letters for the cause.
      - {alertname: MongeziumDeadLetters, eval_time: 55m}

  - name: New incomplete records alert, even those from before the first scrape
    interval: 1m
    input_series:
      - series: mongezium_incomplete_records_total{deployment="shop", mapping="orders"}
        values: 1+0x30 2+0x30
      - series: mongezium_incomplete_records_total{deployment="shop", mapping="well"}
        values: 0+0x60
    alert_rule_test:
      - alertname: MongeziumIncompleteRecords
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders sent records that lack an image.
              description: Check that changeStreamPreAndPostImages is on, and that images do not expire too soon.
      - {alertname: MongeziumIncompleteRecords, eval_time: 25m}
      - alertname: MongeziumIncompleteRecords
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders sent records that lack an image.
              description: Check that changeStreamPreAndPostImages is on, and that images do not expire too soon.
      - {alertname: MongeziumIncompleteRecords, eval_time: 55m}

  - name: New damaged records alert, even those from before the first scrape
    interval: 1m
    input_series:
      - series: mongezium_damaged_records_total{deployment="shop", mapping="orders"}
        values: 1+0x30 2+0x30
      - series: mongezium_damaged_records_total{deployment="shop", mapping="well"}
        values: 0+0x60
    alert_rule_test:
      - alertname: MongeziumDamagedRecords
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders has documents with invalid UTF-8.
              description: The invalid bytes were replaced on the topic. Repair the documents, and what wrote them.
      - {alertname: MongeziumDamagedRecords, eval_time: 25m}
      - alertname: MongeziumDamagedRecords
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, mapping: orders}
            exp_annotations:
              summary: orders has documents with invalid UTF-8.
              description: The invalid bytes were replaced on the topic. Repair the documents, and what wrote them.
      - {alertname: MongeziumDamagedRecords, eval_time: 55m}

  - name: A refused registry alerts until it is mended
    interval: 1m
    input_series:
      - series: mongezium_registry_error{deployment="shop", code="registry_invalid"}
        values: 1+0x4 stale
    alert_rule_test:
      - alertname: MongeziumRegistryInvalid
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, code: registry_invalid}
            exp_annotations:
              summary: "The registry of shop was refused: registry_invalid."
              description: The older one keeps running, but a restart would fail. `mongezium check` names the fault.
      - {alertname: MongeziumRegistryInvalid, eval_time: 6m}

  - name: A full spool alerts
    interval: 1m
    input_series:
      - series: mongezium_spool_full{deployment="shop", group="default.shop"}
        values: 0 0 1+0x5
    alert_rule_test:
      - {alertname: MongeziumSpoolFull, eval_time: 1m}
      - alertname: MongeziumSpoolFull
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: shop, group: default.shop}
            exp_annotations:
              summary: The spool of cursor group default.shop is full.
              description: Further changes wait in the oplog. Bring Kafka back, or raise `spool.maxBytes`.
