# An image with the static binary and the public CAs, and no shell.
FROM docker.io/library/rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --package flotilla \
    && cp target/release/flotilla /flotilla

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /flotilla /usr/local/bin/flotilla
COPY LICENSE /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["flotilla"]
