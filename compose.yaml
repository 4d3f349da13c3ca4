# docker compose up              everything: NATS on 4222, HTTP on 8000, the console on 8080, Grafana on 3000
# docker compose run --rm demo   tells a short story into it; its traces show after 30 s
#
# For one trusted machine: nothing here asks for a password, so every port is on loopback.
name: billet

x-environment: &environment
  BILLET_NATS_URL: nats://nats:4222
  OTEL_EXPORTER_OTLP_ENDPOINT: http://grafana:4318
  OTEL_METRIC_EXPORT_INTERVAL: "5000"

x-billet: &billet
  image: billet:local # Built by `migrate`, which every other Billet container waits for.
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *billet
  restart: unless-stopped
  environment: &service-environment
    <<: *environment
    BILLET_DATABASE_URL: postgresql://billet:billet@postgres:5432/billet
    BILLET_HEALTH_ADDRESS: 127.0.0.1:8081
    BILLET_RELEASED_RETENTION: ${BILLET_RELEASED_RETENTION:-7d}
    BILLET_HISTORY_KEPT: ${BILLET_HISTORY_KEPT:-400d}
    BILLET_STREAM_EVENTS_RETENTION: ${BILLET_STREAM_EVENTS_RETENTION:-7d}
  depends_on:
    migrate: {condition: service_completed_successfully}
  healthcheck: &healthcheck
    test:
      - CMD
      - python
      - -c
      - &probe >-
        import http.client, sys; server = http.client.HTTPConnection(sys.argv[1]);
        server.request("GET", sys.argv[2]); sys.exit(server.getresponse().status != 200)
      - 127.0.0.1:8081
      - /readyz
    interval: 5s
    timeout: 5s
    start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: billet, POSTGRES_PASSWORD: billet, POSTGRES_DB: billet}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, billet]
      interval: 2s
      start_period: 60s

  nats:
    image: nats:2.15-alpine
    restart: unless-stopped
    command: [--jetstream, --store_dir, /data, --http_port, "8222"]
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats:/data"]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      start_period: 60s

  migrate:
    <<: *billet
    # Only when the image is missing, or with --build. If `run demo` built it anew, Compose would
    # replace every running container that uses it.
    build: .
    command: [migrate]
    environment: *service-environment
    depends_on:
      postgres: {condition: service_healthy}
      nats: {condition: service_healthy}

  capacity-reporting:
    <<: *service
    command: [run, capacity-reporting]

  placement:
    <<: *service
    command: [run, placement]

  placement-sync:
    <<: *service
    command: [run, placement-sync]

  pending-cleanup:
    <<: *service
    command: [run, pending-cleanup]

  query:
    <<: *service
    command: [run, query]

  api:
    <<: *service
    # Other containers reach it as http://api:8000.
    command: [api, --host, 0.0.0.0, --port, "8000", --no-tokens, --allow-host, api]
    environment: *environment
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *probe, "127.0.0.1:8000", /readyz]

  console:
    <<: *service
    command: [console, --host, 0.0.0.0, --port, "8080"]
    environment: *environment
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *probe, "127.0.0.1:8080", /livez]

  grafana:
    image: grafana/otel-lgtm:0.30.2
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/data
      - ./deploy/grafana/provisioning.yaml:/otel-lgtm/grafana/conf/provisioning/dashboards/billet.yaml:ro
      - ./deploy/grafana/dashboards:/otel-lgtm/billet-dashboards:ro
      - ./deploy/prometheus/prometheus.yaml:/otel-lgtm/prometheus.yaml:ro
      - ./deploy/prometheus/alerts.yaml:/otel-lgtm/alerts.yaml:ro

  demo:
    <<: *billet
    profiles: [demo]
    command: [demo, --nats, "nats://nats:4222"]
    environment: *environment
    depends_on:
      capacity-reporting: {condition: service_healthy}
      placement: {condition: service_healthy}
      placement-sync: {condition: service_healthy}
      pending-cleanup: {condition: service_healthy}
      query: {condition: service_healthy}
      console: {condition: service_started}
      grafana: {condition: service_started}

volumes:
  postgres:
  nats:
  grafana:
