#!/usr/bin/env bash
# Ory Hydra's admin API: Go, OpenAPI 3, PostgreSQL.
# Usage: hydra.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  micromamba create -q -y -p "$dir/env" -c conda-forge postgresql
  cd "$dir" && { [[ -f go.mod ]] || go mod init bench; }
  go mod edit -replace github.com/gobuffalo/pop/v6=github.com/ory/pop/v6@v6.2.1-0.20241121111754-e5dfc0f3344b # as Hydra does
  go get -tool github.com/ory/hydra/v2@v2.3.0
  go build -o hydra github.com/ory/hydra/v2
  cp -f "$(go list -m -f '{{.Dir}}' github.com/ory/hydra/v2)/spec/api.json" .
}

serve() {
  cd "$(mktemp -d)" && chown nobody .
  export PATH=$dir/env/bin:$PATH
  setpriv --reuid=nobody initdb -A trust -U bench -D data >/dev/null
  setpriv --reuid=nobody pg_ctl -D data -w -o "-h 127.0.0.1 -k $PWD -c fsync=off" start
  export DSN="postgres://bench@127.0.0.1/postgres?sslmode=disable" SECRETS_SYSTEM=a-secret-for-the-benchmark LOG_LEVEL=error
  "$dir/hydra" migrate sql up --yes --read-from-env >/dev/null
  SERVE_ADMIN_HOST=127.0.0.1 SERVE_ADMIN_PORT=$port exec "$dir/hydra" serve admin --dev --sqa-opt-out
}

describe() {
  # Left out: the public API, which has a port of its own.
  cat <<JSON
{"spec": "file://$dir/api.json", "url": "http://127.0.0.1:$port", "headers": {},
 "exclude": ["^/(oauth2|userinfo|credentials|[.]well-known)"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
