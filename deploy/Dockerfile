# From the repository's root:
#   docker build -f deploy/Dockerfile -t oarsman:0.1.0 .
# With a static binary built elsewhere, in DIR/oarsman:
#   docker build -f deploy/Dockerfile -t oarsman:0.1.0 --build-arg BINARY=prebuilt DIR
ARG BINARY=built

FROM rust:1.95-alpine AS built
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin oarsman && cp target/release/oarsman /oarsman

FROM scratch AS prebuilt
COPY oarsman /oarsman

FROM ${BINARY} AS binary

FROM scratch
COPY --from=binary /oarsman /oarsman
USER 65532:65532
ENTRYPOINT ["/oarsman"]
CMD ["run"]
