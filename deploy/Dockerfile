# From the repository's root: docker build -f deploy/Dockerfile -t oarsman:0.2.0 .
FROM rust:1.95 AS build
WORKDIR /src
COPY . .
RUN cargo build-static

FROM scratch
COPY --from=build /src/target/release/oarsman /oarsman
USER 65532:65532
ENTRYPOINT ["/oarsman"]
CMD ["run"]
