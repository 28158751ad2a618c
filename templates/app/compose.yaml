services:
  "{{kube_name}}":
    build: .
    environment:
      IGO_ENV: production
      # Compose passes these on from your shell, if they are set there.
      DATABASE_URL:
      REDIS_URL:
    ports:
      - "{{port}}:{{port}}"
    # delay + timeout + 5 s, from the production settings. Docker's own default is 10 s.
    stop_grace_period: {{kill_seconds}}s
    restart: unless-stopped
