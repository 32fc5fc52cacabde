# From the repository's root: docker build -f deploy/Dockerfile -t bide .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /bide ./cmd/bide

# Commands run inside this image: build on it to add the programs that they need.
FROM debian:13-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home --home-dir /data bide
COPY --from=build /bide /usr/local/bin/bide
USER 10001
WORKDIR /data
VOLUME /data
ENV BIDE_DATA=/data BIDE_LISTEN=0.0.0.0:7433 BIDE_LOG_FORMAT=json BIDE_REJOIN=0s
EXPOSE 7433
# tini reaps the processes that commands leave behind.
ENTRYPOINT ["tini", "--", "bide"]
CMD ["serve"]
