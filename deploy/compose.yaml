# Planwire with PostgreSQL. docs/guides/install.md has the steps.
# This has never been run. scripts/check-deploy loads it with Compose itself, and compares it with the Dockerfile.
name: planwire

services:
  planwire:
    image: planwire:latest
    build: ..
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      PLANWIRE_REPO: ${PLANWIRE_REPO:?name the repository, as in acme/infra}
      PLANWIRE_SLACK_CHANNEL: ${PLANWIRE_SLACK_CHANNEL:?give the id of a Slack channel}
      PLANWIRE_FORGE: ${PLANWIRE_FORGE:-github}
      PLANWIRE_FORGE_URL: ${PLANWIRE_FORGE_URL:-}
      PLANWIRE_CONFINEMENT: required
      # The whole folder, so that a secret which is added later is hidden from the engine too.
      PLANWIRE_HIDDEN: /run/secrets
      PLANWIRE_DATABASE_URL_FILE: /run/secrets/database-url
      PLANWIRE_FORGE_TOKEN_FILE: /run/secrets/forge-token
      PLANWIRE_PLAN_KEY_FILE: /run/secrets/plan-key
      SLACK_APP_TOKEN_FILE: /run/secrets/slack-app-token
      SLACK_BOT_TOKEN_FILE: /run/secrets/slack-bot-token
    secrets: [database-url, forge-token, plan-key, slack-app-token, slack-bot-token]
    # Plain HTTP, for a TLS proxy on this host.
    ports: ["127.0.0.1:4141:4141"]
    volumes: ["data:/var/lib/planwire"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:4141/readyz"]
      interval: 15s
      timeout: 10s
      start_period: 1m
    # An apply dies with its container, so this outlasts limits.apply_time. An idle server stops at once.
    stop_grace_period: 6h5m

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: planwire
      POSTGRES_PASSWORD_FILE: /run/secrets/database-password
    secrets: [database-password]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that first sets the database up listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=planwire]
      interval: 5s
      timeout: 5s
      start_period: 1m
    stop_grace_period: 1m

volumes:
  data:
  database:

secrets:
  database-password: { file: secrets/database-password }
  database-url: { file: secrets/database-url }
  forge-token: { file: secrets/forge-token }
  plan-key: { file: secrets/plan-key }
  slack-app-token: { file: secrets/slack-app-token }
  slack-bot-token: { file: secrets/slack-bot-token }
