apiVersion: v2
name: mongezium
description: Streams MongoDB changes into Kafka, exactly once.
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [mongodb, kafka, cdc]
