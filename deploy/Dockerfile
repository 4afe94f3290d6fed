# Build from the repository's root: docker build -f deploy/Dockerfile -t azlb:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --no-default-features --bin cloud-controller-manager

# The C library and root certificates, without a shell. Its Debian release must be the builder's.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title="azlb" \
      org.opencontainers.image.description="A Kubernetes service controller for Azure load balancers" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/azlb/LICENSE
COPY --from=build /src/target/release/cloud-controller-manager /usr/local/bin/
# A number, so that the kubelet can tell that it is not root.
# cloud-provider-azure's chart names no user and mounts a cloud config that only root can read, so it needs 0:0.
ARG RUN_AS=65532:65532
USER $RUN_AS
EXPOSE 10258
ENTRYPOINT ["/usr/local/bin/cloud-controller-manager"]
