{{#if member}}
# Build this from the workspace's root: docker build -f {{dockerfile_in_shell}} .

{{/if}}
# This stage keeps only the manifests, with an empty program for each target. Its output stays the
# same when your code changes, so the dependencies below stay cached.
FROM rust:1.95-bookworm AS outline
WORKDIR /src
COPY . .
RUN find . -type f{{except_copy}} ! -path './.cargo/*' ! -name 'Cargo.*' | while read -r file; do \
        case "$file" in \
            */lib.rs | */main.rs | */build.rs | */bin/*.rs | */tests/*.rs | */benches/*.rs | */examples/*.rs) \
                echo 'fn main() {}' > "$file" ;; \
            *) rm "$file" ;; \
        esac; \
    done && find . -type d -empty -delete

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY --from=outline /src .
{{#if member}}
RUN cargo build --release --locked --manifest-path {{folder_in_shell}}/Cargo.toml
{{else}}
RUN cargo build --release --locked
{{/if}}
COPY . .
# Cargo compares modification times, so touch the sources to make it rebuild the empty programs.
# Then install the service and every script, and make the image's files readable by any user.
RUN find . -name '*.rs' ! -path './target/*'{{except_copy}} -exec touch {} + \
    && cargo install --locked --path {{folder_in_shell}} --root /out --target-dir target \
{{#if member}}
    && cd {{folder_in_shell}} \
{{/if}}
    && mkdir -p migrations \
    && chmod -R a+rX /out igo*.toml migrations

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/ /usr/local/bin/
WORKDIR /app
{{#if member}}
COPY --from=build ["/src/{{folder}}/igo*.toml", "./"]
COPY --from=build ["/src/{{folder}}/migrations", "migrations"]
{{else}}
COPY --from=build /src/igo*.toml ./
COPY --from=build /src/migrations migrations
{{/if}}
ENV IGO_ENV=production
USER 10001:10001
{{#if http}}
EXPOSE {{port}}
{{/if}}
# Keep the exec form. If a shell started the app, the app would never get SIGTERM.
# With plain `docker run`, set --stop-timeout to the kill time that `igo doctor` prints.
CMD ["{{project-name}}"]
