# From the repository's root: docker build -f deploy/Dockerfile -t localhost/stackpull:0.2.0 .

FROM golang:1.26-bookworm AS tools
# Keep these at the versions in scripts/tools.txt.
RUN CGO_ENABLED=0 go install -trimpath sigs.k8s.io/kustomize/kustomize/v5@v5.8.1
RUN CGO_ENABLED=0 go install -trimpath helm.sh/helm/v4/cmd/helm@v4.2.0

FROM rust:1.95-bookworm AS build
WORKDIR /stackpull
COPY . .
RUN cargo build --release --locked
COPY --from=tools /go/bin/kustomize /go/bin/helm /usr/local/bin/
# The same files as `make image` packs.
RUN scripts/image --binary target/release/stackpull --folder /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin HOME=/tmp
USER 65532:65532
ENTRYPOINT ["/usr/bin/stackpull"]
