# From the repository's root: docker build -f deploy/Dockerfile -t oarsman:0.2.0 .
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked --bin oarsman

FROM scratch
COPY --from=build /src/target/dist/oarsman /oarsman
USER 65532:65532
ENTRYPOINT ["/oarsman"]
CMD ["run"]
