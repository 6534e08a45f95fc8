# Build from the repository's root: docker build -f services/relay/Dockerfile -t moothall-relay:dev .
# Behind a proxy that inspects TLS, add: --secret id=ca,src=BUNDLE.pem
ARG BASE_IMAGE=python:3.12-slim
ARG NODE_IMAGE=node:22-slim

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

FROM wheel AS descriptors
RUN python hatch_build.py /moothall.binpb

# The wheel's stage has no Node.js, so the browser client is built here and added below.
FROM ${NODE_IMAGE} AS web
WORKDIR /src
COPY clients/web/package.json clients/web/package-lock.json ./
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export NODE_EXTRA_CA_CERTS=/run/secrets/ca; fi; \
    npm ci --omit=dev --ignore-scripts --no-audit --no-fund
COPY clients/web ./
COPY --from=descriptors /moothall.binpb /
RUN node scripts/build.mjs /moothall.binpb /web

FROM base
RUN --mount=from=inputs,target=/in --mount=type=secret,id=ca sh /in/image.sh libraries relay
RUN --mount=from=inputs,target=/in --mount=from=wheel,source=/wheel,target=/wheel \
    sh /in/image.sh moothall moothall_relay.cli
RUN --mount=from=web,source=/web,target=/web cp -r /web /opt/moothall/lib/python3*/site-packages/moothall_relay/
ENV MOOTHALL_HOME=/var/lib/moothall MOOTHALL_HTTP=0.0.0.0:8470
USER 10001:10001
EXPOSE 8470 8471
ENTRYPOINT ["moothall"]
CMD ["relay"]
