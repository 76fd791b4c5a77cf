# An image that holds only the runnel command. It takes the place of tensorflow/serving; see docs/guides/serving.md.
FROM golang:1.26 AS build
# Set to "cloud", or to some of s3, gs and azblob, to read models from buckets.
ARG TAGS=""
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -tags "$TAGS" -o /runnel ./cmd/runnel

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /runnel /runnel
USER 65532:65532
ENV MODEL_BASE_PATH=/models MODEL_NAME=model
EXPOSE 8500 8501
ENTRYPOINT ["/runnel", "serve", "--host=0.0.0.0", "--port=8500", "--rest_api_port=8501"]
