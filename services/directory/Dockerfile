# Build from the repository's root: docker build -f services/directory/Dockerfile -t moothall-directory:dev .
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
COPY requirements/directory.txt ./
# pip compiles the bytecode, which a read-only root could not do later.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi; \
    python -m venv --without-pip /opt/moothall \
    && pip --python /opt/moothall install --no-deps --requirement directory.txt

FROM ${BASE_IMAGE}
RUN groupadd --gid 10001 moothall \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /tmp moothall \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/moothall
COPY --from=dependencies /opt/moothall /opt/moothall
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip --python /opt/moothall install --no-cache-dir --no-index --no-deps /wheel/*.whl \
    && ln -s /opt/moothall/bin/moothall /usr/local/bin/
ENV MOOTHALL_HOME=/var/lib/moothall MOOTHALL_HTTP=0.0.0.0:8480
USER 10001:10001
EXPOSE 8480 8481
ENTRYPOINT ["moothall"]
CMD ["directory"]
