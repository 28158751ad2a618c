FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# The service and every script.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path . --root /out

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/ /usr/local/bin/
WORKDIR /app
COPY igo*.toml ./
COPY migrations migrations
ENV IGO_ENV=production
USER 10001:10001
EXPOSE {{port}}
# Exec form: behind a shell, the app would never get SIGTERM.
# With plain `docker run`, set --stop-timeout to the kill time that `igo doctor` prints.
CMD ["{{project-name}}"]
