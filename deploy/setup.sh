#!/usr/bin/env bash
# docker-compose.yml's `setup` service. It runs before every start, and keeps what exists.
#
#   docker compose run --rm setup keys ...     runs `moothall keys` on the relay's key file
#   docker compose run --rm setup new-token    replaces hostd's host token
set -euo pipefail
umask 077
export MOOTHALL_KEYS=/secrets/relay/keys

# keep FILE COMMAND...: unless the file exists, it gets the command's output, whole or not at all.
keep() {
  if [[ ! -s $1 ]]; then
    "${@:2}" >"$1.new"
    mv "$1.new" "$1"
  fi
}

hand_over() {
  chown -R 10001:10001 /secrets/relay
  chown -R "$HOSTD_USER" /secrets/hostd /var/lib/moothall /workspace
}
trap hand_over EXIT

# Redis's user id depends on its image, so these are readable by anyone in its container.
(
  umask 022
  keep /secrets/redis/password python3 -c 'import secrets; print(secrets.token_hex(32))'
  keep /secrets/redis/redis.conf echo "requirepass $(</secrets/redis/password)"
)
keep /secrets/relay/redis-url echo "redis://:$(</secrets/redis/password)@redis:6379"
[[ -s $MOOTHALL_KEYS ]] || moothall keys init >&2
[[ ${1:-} != new-token ]] || rm -f /secrets/hostd/host-token
keep /secrets/hostd/host-token moothall keys issue compose --days 365

# This is the demo's volume. A project given in PROJECT_DIR is never mounted here.
[[ $(ls -A /workspace) ]] || /opt/moothall/bin/python - <<'END'
from pathlib import Path

from moothall_hostd.agent.script import PROJECT

for name, text in PROJECT.items():
    Path("/workspace", name).write_text(text)
END

case ${1:-} in
  "") echo "To sit as host and get the room's link: docker compose exec hostd moothall attach" ;;
  new-token) echo "hostd has a new token. To use it: docker compose restart hostd" ;;
  *) moothall "$@" ;;
esac
