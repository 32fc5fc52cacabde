# From the repository's root: docker build -f cmd/bide-operator/Dockerfile -t bide-operator:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /bide-operator ./cmd/bide-operator

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /bide-operator /bide-operator
USER 65532:65532
ENTRYPOINT ["/bide-operator"]
