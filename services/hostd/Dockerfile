# Build from the repository's root: docker build -f services/hostd/Dockerfile -t moothall-hostd:dev .
# Behind a proxy that inspects TLS, add: --secret id=ca,src=BUNDLE.pem
ARG BASE_IMAGE=python:3.12-slim

# Every service's Dockerfile has this same stage, so one build's cache serves the others.
FROM ${BASE_IMAGE} AS wheel
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY requirements/dev.txt ./
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi; \
    pip install --constraint dev.txt hatchling grpcio-tools protovalidate
COPY . .
RUN pip wheel --no-deps --no-build-isolation --check-build-dependencies --wheel-dir /wheel .

FROM ${BASE_IMAGE} AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
COPY requirements/hostd.txt ./
# pip compiles the bytecode, which a read-only root could not do later.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi; \
    python -m venv --without-pip /opt/moothall \
    && pip --python /opt/moothall install --no-deps --requirement hostd.txt

FROM ${BASE_IMAGE}
# No bubblewrap: a container's default profile refuses it namespaces. Landlock needs no package.
# A mounted project often belongs to another user, and git would refuse to read it.
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends bash git \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory /workspace
RUN groupadd --gid 10001 moothall \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /tmp --shell /bin/bash moothall \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/moothall \
    && install -d -o 10001 -g 10001 /workspace
COPY --from=dependencies /opt/moothall /opt/moothall
# Only the command goes on PATH: the agent's `python3` is the base image's, not hostd's own.
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip --python /opt/moothall install --no-cache-dir --no-index --no-deps /wheel/*.whl \
    && ln -s /opt/moothall/bin/moothall /usr/local/bin/
ENV HOME=/tmp MOOTHALL_HOME=/var/lib/moothall MOOTHALL_HTTP=0.0.0.0:8470
# A container's output is a log. `moothall attach` shows the link.
ENV MOOTHALL_HIDE_LINK=true
USER 10001:10001
WORKDIR /workspace
EXPOSE 8470
ENTRYPOINT ["moothall"]
CMD ["hostd"]
