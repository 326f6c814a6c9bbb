ARG BUILDER=docker.io/library/golang:1.26

# The builder runs on the build machine's own platform, and cross-compiles.
FROM --platform=$BUILDPLATFORM $BUILDER AS build
WORKDIR /src
COPY go.mod go.sum main.go ./
COPY crds crds
COPY pkg pkg
ARG TARGETARCH
ARG VERSION=dev
# A version of Go's cryptographic module, such as v1.0.0, gives a FIPS 140-3 build.
ARG GOFIPS140=off
# Flags come through the environment, so that the builder needs no shell.
ENV CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH GOFIPS140=$GOFIPS140 \
    GOFLAGS="-trimpath '-ldflags=-s -w -X github.com/crd-manager/crd-manager/pkg/cli.stampedVersion=$VERSION'"
# By its full path, since buildah's chroot isolation does not search the PATH.
RUN ["/usr/local/go/bin/go", "build", "-o", "/out/crd-manager", "."]

FROM scratch
ARG VERSION=dev
LABEL org.opencontainers.image.title=crd-manager \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.licenses=Apache-2.0
COPY LICENSE /LICENSE
# For charts and remote sources.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/crd-manager /usr/bin/crd-manager
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/bin/crd-manager"]
CMD ["run"]
