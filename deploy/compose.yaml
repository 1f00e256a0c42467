# One Kafka and one worker, for trying producers of your own:
#   docker compose -f deploy/compose.yaml up
# With a watcher and an actuator for a real cluster too:
#   DEADRECKON_KUBECONFIG=$PWD/kubeconfig docker compose -f deploy/compose.yaml --profile kubernetes up
# After a new release has replaced the worker, and once you will not go back:
#   docker compose -f deploy/compose.yaml exec worker deadreckon upgrade --all-clusters
# This Kafka is not replicated and asks for no credentials, so both ports are published on loopback only.
name: deadreckon

x-environment: &environment
  DEADRECKON_BROKER: kafka:19092
  DEADRECKON_CLUSTER: ${DEADRECKON_CLUSTER:-default}
  # Without a token the HTTP API is read-only.
  DEADRECKON_TOKEN: ${DEADRECKON_TOKEN:-}
  DEADRECKON_ALLOWED_HOSTS: worker

x-role: &role
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment: *environment
  depends_on:
    kafka:
      condition: service_healthy
  restart: unless-stopped
  init: true

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 10s
      retries: 12
    restart: unless-stopped

  worker:
    <<: *role
    command: [worker, --data-dir=/var/lib/deadreckon, "--listen=0.0.0.0:8080"]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["tables:/var/lib/deadreckon"]

  watcher:
    <<: *role
    profiles: [kubernetes]
    command: [watch, --kubeconfig=/run/secrets/kubeconfig]
    secrets: [kubeconfig]

  actuator:
    <<: *role
    profiles: [kubernetes]
    command: [actuate, --kubeconfig=/run/secrets/kubeconfig]
    secrets: [kubeconfig]

secrets:
  kubeconfig:
    file: ${DEADRECKON_KUBECONFIG:-kubeconfig}

volumes:
  kafka:
  tables:
