FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/troupe/troupe/internal/version.linked=$VERSION" -o /troupe ./cmd/troupe

# Alpine has CA certificates, wget for the health check, and packages for a pack's stdio servers.
FROM alpine:3.22
RUN adduser -D -u 65532 -h /var/lib/troupe troupe
COPY --from=build /troupe /usr/local/bin/troupe
USER 65532:65532
ENV TROUPE_DATA_DIR=/var/lib/troupe TROUPE_ADDR=:8080
VOLUME /var/lib/troupe
WORKDIR /pack
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=8s --start-period=30s \
    CMD ["sh", "-c", "wget -q -Y off -O /dev/null http://127.0.0.1:${TROUPE_ADDR##*:}/health"]
ENTRYPOINT ["troupe"]
CMD ["serve"]
