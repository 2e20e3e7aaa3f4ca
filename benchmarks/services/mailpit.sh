#!/usr/bin/env bash
# Mailpit: Go, Swagger 2.0, SQLite.
# Usage: mailpit.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  micromamba create -q -y -p "$dir" -c conda-forge mailpit=1.30.1
}

serve() {
  cd "$(mktemp -d)"
  exec "$dir/bin/mailpit" --listen "127.0.0.1:$port" --smtp 127.0.0.1:1025 --database mail.db --disable-version-check
}

describe() {
  cat <<JSON
{"spec": "http://127.0.0.1:$port/api/v1/swagger.json", "url": "http://127.0.0.1:$port", "headers": {},
 "exclude": ["/link-check\$"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
