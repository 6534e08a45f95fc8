# Build from the repository's root: docker build -f services/hostd/Dockerfile -t moothall-hostd:dev .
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
# No bubblewrap: a container's default profile refuses it namespaces. Landlock needs no package.
# A mounted project often belongs to another user, and git would refuse to read it.
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends bash git \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory /workspace \
    && usermod --shell /bin/bash moothall \
    && install -d -o 10001 -g 10001 /workspace
RUN --mount=from=inputs,target=/in --mount=type=secret,id=ca sh /in/image.sh libraries hostd
# The terminal client is for `moothall attach` and `team`. The relay is for `moothall keys`, which
# deploy/setup.sh runs here, and for a room that is given no --relay.
RUN --mount=from=inputs,target=/in --mount=from=wheel,source=/wheel,target=/wheel \
    sh /in/image.sh moothall moothall_terminal.cli.main moothall_hostd moothall_relay
ENV HOME=/tmp MOOTHALL_HOME=/var/lib/moothall MOOTHALL_HTTP=0.0.0.0:8470
# A container's output is a log. `moothall attach` shows the link.
ENV MOOTHALL_HIDE_LINK=true
USER 10001:10001
WORKDIR /workspace
EXPOSE 8470
ENTRYPOINT ["moothall"]
CMD ["hostd"]
