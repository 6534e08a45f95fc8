# Laid over docker-compose.yml: two more rooms, and a scripted model for all three.

x-room-environment: &room-environment
  MOOTHALL_MODEL: openai:scripted
  MOOTHALL_BASE_URL: http://model:8000
  OPENAI_API_KEY: not-a-real-key
  MOOTHALL_ADMISSION: open
  MOOTHALL_PROMPTS: open
  # Small, so that the model's history is compacted many times in one soak.
  MOOTHALL_CONTEXT_TOKENS: "6000"

x-room: &room
  extends: {file: docker-compose.yml, service: hostd}
  environment: *room-environment

services:
  model:
    image: ${HOSTD_IMAGE}
    pull_policy: never
    read_only: true
    entrypoint: [/opt/moothall/bin/python, -m, bench.soak.model]
    working_dir: /source
    command: []
    volumes: ["./bench:/source/bench:ro"]

  hostd:
    environment: *room-environment
    ports: ["127.0.0.1:${HOSTD_PORT}:8470"]

  hostd-2:
    <<: *room
    ports: ["127.0.0.1:${HOSTD_2_PORT}:8470"]
    volumes: ["hostd-2-home:/var/lib/moothall", "hostd-2-project:/workspace"]

  hostd-3:
    <<: *room
    ports: ["127.0.0.1:${HOSTD_3_PORT}:8470"]
    volumes: ["hostd-3-home:/var/lib/moothall", "hostd-3-project:/workspace"]

volumes:
  hostd-2-home:
  hostd-2-project:
  hostd-3-home:
  hostd-3-project:
