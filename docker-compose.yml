# Everything on one machine, reachable only from it. See docs/deploying.md.
name: oddear

x-oddear: &oddear
  build:
    context: .
    dockerfile: deploy/image/Dockerfile
    target: ${ODDEAR_EMBEDDER:-panns}
    args:
      ODDEAR_MODEL_MIRROR: ${ODDEAR_MODEL_MIRROR:-}
  environment:
    ODDEAR_BROKERS: kafka:19092
  depends_on:
    kafka:
      condition: service_healthy
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 12
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]
      interval: 5s
      retries: 24
    restart: unless-stopped

  passwords:
    <<: *oddear
    entrypoint: [python, /opt/oddear/passwords.py, /secrets]
    volumes: ["secrets:/secrets"]
    depends_on: {}
    restart: "no"

  worker:
    <<: *oddear
    command: [worker, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
    deploy:
      replicas: 2
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/readyz')
      interval: 15s
      start_period: 2m
    stop_grace_period: 15s

  review:
    <<: *oddear
    command:
      [review, --host, 0.0.0.0, --port, "8765", --data-dir, /data, --config, /secrets/review.toml]
    ports: ["127.0.0.1:8765:8765"]
    volumes: ["review:/data", "secrets:/secrets:ro"]
    depends_on:
      kafka:
        condition: service_healthy
      passwords:
        condition: service_completed_successfully

  feeder:
    <<: *oddear
    command: [demo, --forever]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/oddear.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
      - secrets:/secrets:ro
    depends_on:
      passwords:
        condition: service_completed_successfully
    restart: unless-stopped

volumes:
  grafana:
  kafka:
  prometheus:
  review:
  secrets:
