#!/usr/bin/env bash
# Directus: Node.js and Knex, OpenAPI 3, PostgreSQL.
# Usage: directus.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  micromamba create -q -y -p "$dir/env" -c conda-forge "nodejs=22" postgresql
  cd "$dir" && export PATH=$dir/env/bin:$PATH
  npm install --silent --no-audit --ignore-scripts directus@11.17.4 pg
  CPATH=$dir/env/include LIBRARY_PATH=$dir/env/lib npm_config_nodedir=$dir/env npm rebuild isolated-vm
}

serve() {
  cd "$(mktemp -d)" && chown nobody . && mkdir uploads extensions
  export PATH=$dir/env/bin:$PATH
  setpriv --reuid=nobody initdb -A trust -U bench -D data >/dev/null
  setpriv --reuid=nobody pg_ctl -D data -w -o "-h 127.0.0.1 -k $PWD -c fsync=off" start
  export DB_CLIENT=pg DB_CONNECTION_STRING=postgres://bench@127.0.0.1/postgres HOST=127.0.0.1 PORT=$port SECRET=bench \
    ADMIN_EMAIL=bench@example.com ADMIN_PASSWORD=bench-password ADMIN_TOKEN=bench-token-1 TELEMETRY=false LOG_LEVEL=error
  node "$dir/node_modules/@directus/api/dist/cli/run.js" bootstrap
  exec node "$dir/node_modules/@directus/api/dist/cli/run.js" start
}

describe() {
  cat <<JSON
{"spec": "http://127.0.0.1:$port/server/specs/oas", "url": "http://127.0.0.1:$port",
 "headers": {"Authorization": "Bearer bench-token-1"}, "exclude": ["^/auth/logout"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
