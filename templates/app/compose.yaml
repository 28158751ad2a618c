services:
  "{{kube_name}}":
{{#if member}}
    build:
      context: {{to_workspace}}
      dockerfile: "{{folder}}/Dockerfile"
{{else}}
    build: .
{{/if}}
    environment:
      IGO_ENV: production
      # Set these two in your shell. They have names of their own because Compose also reads .env,
      # where DATABASE_URL and REDIS_URL are those for development.
      DATABASE_URL: ${PRODUCTION_DATABASE_URL:-}
      REDIS_URL: ${PRODUCTION_REDIS_URL:-}
{{#if http}}
    ports:
      - "{{port}}:{{port}}"
{{/if}}
    # delay + timeout + 5 s, from the production settings. Docker's own default is 10 s.
    stop_grace_period: {{kill_seconds}}s
    restart: unless-stopped
