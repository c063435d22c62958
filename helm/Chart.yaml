apiVersion: v2
name: mongezium
description: Streams MongoDB changes into Kafka, exactly once.
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [mongodb, kafka, cdc]
