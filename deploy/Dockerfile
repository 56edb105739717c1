# From the repository's root: docker build -f deploy/Dockerfile -t weirgate .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin weirgate && mkdir /state

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/weirgate /usr/local/bin/weirgate
COPY --from=build --chown=65532:65532 /state /var/lib/weirgate
# Calendar quotas are kept here when no other store is named.
ENV STATE_DIRECTORY=/var/lib/weirgate
VOLUME /var/lib/weirgate
USER 65532:65532
EXPOSE 8080 8081 9090
ENTRYPOINT ["/usr/local/bin/weirgate"]
CMD ["serve", "--listen", "0.0.0.0:8080", "--admin-listen", "0.0.0.0:9090"]
