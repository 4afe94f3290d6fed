# Build from the repository's root: docker build -f deploy/Dockerfile -t azlb:0.1.0 .
FROM docker.io/library/rust:1.95-bookworm AS build
# "demo" adds that command, and the simulator that it runs on.
ARG FEATURES=""
WORKDIR /src
COPY . .
RUN deploy/build-static /cloud-controller-manager --release --no-default-features --features "k8s-earliest $FEATURES"

FROM scratch
LABEL org.opencontainers.image.title="azlb" \
      org.opencontainers.image.description="A Kubernetes cloud controller manager for Azure: load balancers, Nodes and routes" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/azlb/LICENSE
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /cloud-controller-manager /usr/local/bin/
ENV PATH=/usr/local/bin
# A number, so that the kubelet can tell that it is not root.
# cloud-provider-azure's chart names no user and mounts a cloud config that only root can read, so it needs 0:0.
ARG RUN_AS=65532:65532
USER $RUN_AS
EXPOSE 10258
ENTRYPOINT ["/usr/local/bin/cloud-controller-manager"]
