#!/bin/sh
# The steps that the services' Dockerfiles have in common. They mount it, so no image holds it.
set -eu
export PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi

# What makes the wheel.
tools() {
  pip install --no-compile --constraint /in/dev.txt hatchling grpcio-tools protovalidate
}

# It is unpacked, so that an image can take only some of its packages.
wheel() {
  pip wheel --no-deps --no-build-isolation --check-build-dependencies --wheel-dir /tmp .
  python -m zipfile --extract /tmp/moothall-*.whl /wheel
}

# The user, and the libraries that every service has.
base() {
  groupadd --gid 10001 moothall
  useradd --no-log-init --uid 10001 --gid 10001 --home-dir /tmp moothall
  install -d -o 10001 -g 10001 -m 700 /var/lib/moothall
  python -m venv --without-pip /opt/moothall
  libraries service
}

# pip compiles the bytecode, which a read-only root could not do later.
libraries() {
  pip --python /opt/moothall install --no-deps --requirement "/in/$1.txt"
}

# moothall MODULE [PACKAGE...]: installs the library, the module's package and the other packages.
# The `moothall` command is the module's main. Only that command goes on PATH: the agent's
# `python3` is the base image's, not hostd's own.
moothall() {
  module=$1
  shift
  cd /opt/moothall/lib/python3*/site-packages
  cp -r /wheel/moothall-*.dist-info .
  for package in moothall "${module%%.*}" "$@"; do
    cp -r "/wheel/$package" .
    /opt/moothall/bin/python -m compileall -q "$package"
  done
  printf '#!/opt/moothall/bin/python\nfrom %s import main\nmain()\n' "$module" >/opt/moothall/bin/moothall
  chmod 755 /opt/moothall/bin/moothall
  ln -s /opt/moothall/bin/moothall /usr/local/bin/
}

"$@"
