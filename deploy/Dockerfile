# From the repository's root: docker build -f deploy/Dockerfile -t covey .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=${VERSION}" -o /out/covey ./cmd/covey \
    && mkdir -p /out/state/data /out/state/bucket

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/covey /usr/local/bin/covey
# A new volume takes its owner from the directory that it is mounted on.
COPY --from=build --chown=65532:65532 /out/state /var/lib/covey
USER 65532:65532
ENV COVEY_DATA_DIR=/var/lib/covey/data TMPDIR=/var/lib/covey/data
VOLUME /var/lib/covey/data
EXPOSE 8080 8081 8082
ENTRYPOINT ["/usr/local/bin/covey"]
CMD ["serve"]
