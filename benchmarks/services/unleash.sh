#!/usr/bin/env bash
# Unleash: Node and Express, OpenAPI 3.0, PostgreSQL.
# Usage: unleash.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  micromamba create -q -y -p "$dir/env" -c conda-forge "nodejs=22" postgresql
  cd "$dir" && PATH=$dir/env/bin:$PATH npm install --silent --no-audit --ignore-scripts unleash-server@8.2.0
}

serve() {
  cd "$(mktemp -d)" && chown nobody .
  export PATH=$dir/env/bin:$PATH
  setpriv --reuid=nobody initdb -A trust -U bench -D data >/dev/null
  setpriv --reuid=nobody pg_ctl -D data -w -o "-h 127.0.0.1 -k $PWD -c fsync=off" start
  cd "$dir"
  DATABASE_URL=postgres://bench@127.0.0.1/postgres DATABASE_SSL=false HTTP_HOST=127.0.0.1 HTTP_PORT=$port \
    CHECK_VERSION=false SEND_TELEMETRY=false LOG_LEVEL=error INIT_ADMIN_API_TOKENS='*:*.bench-token-1' \
    exec node --input-type=module -e 'import { start } from "unleash-server"; await start({})'
}

describe() {
  # Left out: the APIs of SDKs, which take other tokens.
  cat <<JSON
{"spec": "http://127.0.0.1:$port/docs/openapi.json", "url": "http://127.0.0.1:$port",
 "headers": {"Authorization": "*:*.bench-token-1"}, "exclude": ["^/api/(client|frontend)", "^/edge"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
