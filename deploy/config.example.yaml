# Settings for compose.yaml. Copy this file to config.yaml, and put in your address and repositories.
server:
  listen: 0.0.0.0:8080
  public_url: https://bot.example.org
  data_dir: /var/lib/dukou/data
  redis_url: ${REDIS_URL}
  runner_token: ${DUKOU_RUNNER_TOKEN}
forges:
  gitcode:
    kind: gitcode
    token: ${GITCODE_TOKEN}
    webhook_secret: ${GITCODE_WEBHOOK_SECRET}
repos:
  - forge: gitcode
    name: your-organisation/your-repository
