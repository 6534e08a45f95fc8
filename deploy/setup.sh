#!/usr/bin/env bash
# docker-compose.yml's `setup` service. It runs before every start, and keeps what exists.
#
#   docker compose run --rm setup keys ...              runs `moothall keys` on the relay's key file
#   docker compose run --rm setup directory-keys ...    the same, on the directory's
#   docker compose run --rm setup new-token             replaces hostd's host token
#   docker compose run --rm -T setup team-key-secret <FILE    restores that secret from a backup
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

random() { python3 -ISc 'import os; print(os.urandom(32).hex())'; }

# The secret that it replaces is kept beside it, as it may be all that opens another backup.
restore_team_key_secret() {
  local secret file=/secrets/directory/team-key-secret
  secret=$(cat)
  if ((${#secret} < 32)); then
    echo "That is no team-key secret. Give the saved file as standard input, with -T." >&2
    exit 1
  fi
  printf '%s\n' "$secret" >"$file.new"
  mv --backup=numbered "$file.new" "$file"
  echo "The team-key secret is restored. The directory reads it as it starts."
}

hand_over() {
  chown -R 10001:10001 /secrets/relay /secrets/directory
  chown -R "$HOSTD_USER" /secrets/hostd /var/lib/moothall /workspace
}
trap hand_over EXIT

# These services' user ids depend on their images, so anyone in their containers may read these.
(
  umask 022
  keep /secrets/redis/password random
  keep /secrets/postgres/password random
  keep /secrets/redis/redis.conf echo "requirepass $(</secrets/redis/password)"
)
keep /secrets/relay/redis-url echo "redis://:$(</secrets/redis/password)@redis:6379"
[[ -s $MOOTHALL_KEYS ]] || moothall keys init >&2
[[ ${1:-} != new-token ]] || rm -f /secrets/hostd/host-token
keep /secrets/hostd/host-token moothall keys issue compose --days 365

keep /secrets/directory/redis-url cat /secrets/relay/redis-url
keep /secrets/directory/database-url \
  echo "postgresql://moothall:$(</secrets/postgres/password)@postgres:5432/moothall"
keep /secrets/directory/bootstrap-secret random
keep /secrets/directory/team-key-secret random
# Not the relay's keys, with which a relay could make an admin's token.
[[ -s /secrets/directory/keys ]] || moothall keys init --keys /secrets/directory/keys >&2

# This is the demo's volume. A project given in PROJECT_DIR is never mounted here.
[[ $(ls -A /workspace) ]] || /opt/moothall/bin/python - <<'END'
from pathlib import Path

from moothall_hostd.models.demo_script import PROJECT

for name, text in PROJECT.items():
    Path("/workspace", name).write_text(text)
END

case ${1:-} in
  "") echo "To sit as host and get the room's link: docker compose exec hostd moothall attach" ;;
  new-token) echo "hostd has a new token. To use it: docker compose restart hostd" ;;
  directory-keys) MOOTHALL_KEYS=/secrets/directory/keys moothall keys "${@:2}" ;;
  team-key-secret) restore_team_key_secret ;;
  *) moothall "$@" ;;
esac
