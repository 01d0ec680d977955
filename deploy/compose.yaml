# The bot, its store and one runner on CPU slots. Put config.yaml and .env beside this file: see docs/operations.md.
name: dukou

x-dukou: &dukou
  build: ..
  restart: unless-stopped
  cap_drop: [ALL]

services:
  bot:
    <<: *dukou
    env_file: .env
    environment:
      REDIS_URL: redis://store:6379
    security_opt: [no-new-privileges]
    volumes:
      - bot:/var/lib/dukou
      - type: bind
        source: ./config.yaml
        target: /etc/dukou/config.yaml
        read_only: true
    # For a TLS proxy on the host.
    ports: ["127.0.0.1:8080:8080"]
    networks: [store, runners]
    depends_on:
      store: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/healthz')"]
      start_period: 30s

  store:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --save, ""]
    volumes: [store:/data]
    networks: [store]
    healthcheck:
      test: [CMD-SHELL, valkey-cli ping | grep -q PONG]
      interval: 5s
      start_period: 1m

  # CPU slots only. A runner for NPUs must run in the host's mount namespace: see docs/runners.md.
  runner:
    <<: *dukou
    command: [runner, --server, "http://bot:8080", --cpu-slots, "2", --name, compose]
    environment:
      DUKOU_RUNNER_TOKEN: ${DUKOU_RUNNER_TOKEN:?set it in .env}
    # Bubblewrap has to create namespaces and mount /proc.
    security_opt: [no-new-privileges, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    volumes: [runner:/var/lib/dukou]
    networks: [runners]
    # A running test file may finish.
    stop_grace_period: 35m
    depends_on: [bot]

networks:
  store: {internal: true}
  runners: {}

volumes:
  bot: {}
  store: {}
  runner: {}
