# From the repository's root: docker build -f deploy/Dockerfile -t stillup .
FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/cli --root /installed && mkdir /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /installed/bin/stillup /usr/local/bin/
COPY --from=build --chown=nonroot:nonroot /data /data
ENV STILLUP__DATA_DIR=/data STILLUP__HTTP__LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["stillup"]
CMD ["serve"]
