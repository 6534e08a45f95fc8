# A relay cluster, a directory, a gateway and one room. It needs no model key: the default is a
# fixed script.
#
#   docker compose up --detach --wait
#   docker compose exec hostd moothall attach    # seats you as host, and prints the link
#
# docs/operate/compose.md lists the variables, which give the room a real model and your own project.
name: moothall

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

# What every Moothall service shares. Its image is built here, and never pulled.
x-service: &service
  <<: *confined
  pull_policy: never
  healthcheck:
    <<: *probe
    test:
      - CMD
      - python3
      - -ISc
      - |
        import http.client, os
        port = os.environ["MOOTHALL_HTTP"].rpartition(":")[2]
        connection = http.client.HTTPConnection("127.0.0.1", int(port))
        connection.request("GET", "/readyz")
        raise SystemExit(connection.getresponse().status != 200)

x-build: &build
  context: .
  args:
    BASE_IMAGE: ${PYTHON_IMAGE:-python:3.12-slim}
    NODE_IMAGE: ${NODE_IMAGE:-node:22-slim}
  network: ${BUILD_NETWORK:-default}
  secrets: [ca]

x-relay: &relay
  <<: *service
  image: ${RELAY_IMAGE:-moothall-relay:dev}
  volumes: ["relay-secrets:/run/moothall:ro"]
  networks:
    default: {aliases: [relay]}
    redis:
  depends_on:
    redis: {condition: service_healthy}

x-relay-environment: &relay-environment
  MOOTHALL_KEYS: /run/moothall/keys
  MOOTHALL_REDIS_FILE: /run/moothall/redis-url
  MOOTHALL_REQUIRE_HOST_TOKEN: "true"

services:
  # Makes what is missing, and ends. Each service's secrets are in a volume that only it mounts.
  setup:
    <<: *confined
    image: &hostd-image ${HOSTD_IMAGE:-moothall-hostd:dev}
    pull_policy: never
    restart: "no"
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    entrypoint: [bash, /setup.sh]
    command: []
    environment:
      HOSTD_USER: &hostd-user ${HOSTD_USER:-10001:10001}
    volumes:
      - ./deploy/setup.sh:/setup.sh:ro
      - redis-secrets:/secrets/redis
      - postgres-secrets:/secrets/postgres
      - relay-secrets:/secrets/relay
      - directory-secrets:/secrets/directory
      - hostd-secrets:/secrets/hostd
      - hostd-home:/var/lib/moothall
      - demo-project:/workspace

  redis:
    <<: *confined
    image: ${REDIS_IMAGE:-redis:7}
    user: redis
    command: [redis-server, /run/moothall/redis.conf, --appendonly, "yes"]
    volumes: ["redis-secrets:/run/moothall:ro", "redis-data:/data"]
    networks: [redis]
    healthcheck:
      <<: *probe
      test: REDISCLI_AUTH=$$(cat /run/moothall/password) redis-cli ping | grep -q PONG
    depends_on:
      setup: {condition: service_completed_successfully}

  postgres:
    <<: *confined
    image: ${POSTGRES_IMAGE:-postgres:15}
    user: postgres
    tmpfs: [/tmp, "/run/postgresql:mode=1777"]
    environment:
      POSTGRES_USER: moothall
      POSTGRES_PASSWORD_FILE: /run/moothall/password
      PGUSER: moothall
    volumes: ["postgres-secrets:/run/moothall:ro", "postgres-data:/var/lib/postgresql/data"]
    networks: [postgres]
    healthcheck:
      <<: *probe
      # Over TCP, since the server that makes a new database answers on the socket.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1]
    depends_on:
      setup: {condition: service_completed_successfully}

  relay-1:
    <<: *relay
    build: {<<: *build, dockerfile: services/relay/Dockerfile}
    environment:
      <<: *relay-environment
      MOOTHALL_PUBLIC_URL: http://${PUBLIC_HOST:-127.0.0.1}:${RELAY_1_PORT:-8470}
      MOOTHALL_PUBLIC_GRPC: ${PUBLIC_HOST:-127.0.0.1}:${RELAY_1_GRPC_PORT:-8471}
    ports:
      - ${RELAY_BIND:-127.0.0.1}:${RELAY_1_PORT:-8470}:8470
      - ${RELAY_BIND:-127.0.0.1}:${RELAY_1_GRPC_PORT:-8471}:8471

  relay-2:
    <<: *relay
    environment:
      <<: *relay-environment
      MOOTHALL_PUBLIC_URL: http://${PUBLIC_HOST:-127.0.0.1}:${RELAY_2_PORT:-8472}
      MOOTHALL_PUBLIC_GRPC: ${PUBLIC_HOST:-127.0.0.1}:${RELAY_2_GRPC_PORT:-8473}
    ports:
      - ${RELAY_BIND:-127.0.0.1}:${RELAY_2_PORT:-8472}:8470
      - ${RELAY_BIND:-127.0.0.1}:${RELAY_2_GRPC_PORT:-8473}:8471

  directory:
    <<: *service
    image: ${DIRECTORY_IMAGE:-moothall-directory:dev}
    build: {<<: *build, dockerfile: services/directory/Dockerfile}
    environment:
      MOOTHALL_HOME: /tmp/home
      MOOTHALL_KEYS: /run/moothall/keys
      MOOTHALL_REDIS_FILE: /run/moothall/redis-url
      MOOTHALL_DATABASE_FILE: /run/moothall/database-url
      MOOTHALL_BOOTSTRAP_SECRET_FILE: /run/moothall/bootstrap-secret
      MOOTHALL_TEAM_KEY_SECRET: /run/moothall/team-key-secret
      MOOTHALL_PUBLIC_URL: http://${PUBLIC_HOST:-127.0.0.1}:${DIRECTORY_PORT:-8480}
      MOOTHALL_PUBLIC_GRPC: ${PUBLIC_HOST:-127.0.0.1}:${DIRECTORY_GRPC_PORT:-8481}
    ports:
      - ${DIRECTORY_BIND:-127.0.0.1}:${DIRECTORY_PORT:-8480}:8480
      - ${DIRECTORY_BIND:-127.0.0.1}:${DIRECTORY_GRPC_PORT:-8481}:8481
    volumes: ["directory-secrets:/run/moothall:ro"]
    networks: [default, redis, postgres]
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}

  # It has no volume, no secret and no way to Redis.
  gateway:
    <<: *service
    image: ${GATEWAY_IMAGE:-moothall-gateway:dev}
    build: {<<: *build, dockerfile: services/gateway/Dockerfile}
    environment:
      MOOTHALL_RELAY: http://relay:8470
      MOOTHALL_PUBLIC_URL: &gateway-url http://${PUBLIC_HOST:-127.0.0.1}:${GATEWAY_PORT:-8490}
      MOOTHALL_PUBLIC_GRPC: ${PUBLIC_HOST:-127.0.0.1}:${GATEWAY_GRPC_PORT:-8491}
    ports:
      - ${GATEWAY_BIND:-127.0.0.1}:${GATEWAY_PORT:-8490}:8490
      - ${GATEWAY_BIND:-127.0.0.1}:${GATEWAY_GRPC_PORT:-8491}:8491

  hostd:
    <<: *service
    image: *hostd-image
    build: {<<: *build, dockerfile: services/hostd/Dockerfile}
    user: *hostd-user
    # A room that its host has closed stays closed until the next `up`.
    restart: on-failure
    # The agent's commands leave orphans, which something must reap.
    init: true
    command: [hostd, --reopen]
    environment:
      MOOTHALL_RELAY: http://relay:8470
      MOOTHALL_RELAY_TOKEN_FILE: /run/moothall/host-token
      MOOTHALL_GATEWAY: *gateway-url
      MOOTHALL_NAME: ${MOOTHALL_NAME:-host}
      MOOTHALL_MODEL: ${MOOTHALL_MODEL:-script:demo}
      # Passed on only where they are set.
      MOOTHALL_BASE_URL:
      MOOTHALL_ADMISSION:
      MOOTHALL_PROMPTS:
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      GOOGLE_API_KEY:
    volumes:
      - hostd-secrets:/run/moothall:ro
      - hostd-home:/var/lib/moothall
      - ${PROJECT_DIR:-demo-project}:/workspace
    depends_on:
      relay-1: {condition: service_healthy}
      relay-2: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v2.55.1}
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus-data:/prometheus
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

networks:
  # hostd runs the agent's commands, so it has no way to Redis or PostgreSQL.
  redis: {internal: true}
  postgres: {internal: true}

volumes:
  demo-project:
  directory-secrets:
  hostd-home:
  hostd-secrets:
  postgres-data:
  postgres-secrets:
  prometheus-data:
  redis-data:
  redis-secrets:
  relay-secrets:

secrets:
  ca:
    file: ${BUILD_CA_FILE:-/dev/null}
