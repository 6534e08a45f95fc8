# Build from the repository's root: docker build -f services/gateway/Dockerfile -t moothall-gateway:dev .
# Behind a proxy that inspects TLS, add: --secret id=ca,src=BUNDLE.pem
ARG BASE_IMAGE=python:3.12-slim

# These three stages are the same for every service, so the images share their layers.
FROM scratch AS inputs
COPY services/image.sh requirements/*.txt /

FROM ${BASE_IMAGE} AS wheel
WORKDIR /src
RUN --mount=from=inputs,target=/in --mount=type=secret,id=ca sh /in/image.sh tools
COPY . .
RUN sh services/image.sh wheel

FROM ${BASE_IMAGE} AS base
RUN --mount=from=inputs,target=/in --mount=type=secret,id=ca sh /in/image.sh base

FROM base
RUN --mount=from=inputs,target=/in --mount=type=secret,id=ca sh /in/image.sh libraries gateway
RUN --mount=from=inputs,target=/in --mount=from=wheel,source=/wheel,target=/wheel \
    sh /in/image.sh moothall moothall_gateway.cli
ENV MOOTHALL_HOME=/var/lib/moothall MOOTHALL_HTTP=0.0.0.0:8490
USER 10001:10001
EXPOSE 8490 8491
ENTRYPOINT ["moothall"]
CMD ["gateway"]
