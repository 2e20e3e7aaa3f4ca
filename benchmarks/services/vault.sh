#!/usr/bin/env bash
# Vault: Go with a framework of its own, OpenAPI 3, in memory.
# Usage: vault.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  micromamba create -q -y -p "$dir" -c conda-forge vault=2.0.1
}

serve() {
  cd "$(mktemp -d)"
  echo 'disable_clustering = true' >vault.hcl # It would take the next port too.
  exec "$dir/bin/vault" server -config=vault.hcl -dev -dev-no-store-token -dev-root-token-id=benchmark -dev-listen-address="127.0.0.1:$port"
}

describe() {
  # Left out: what stops the server or ends our session, and what streams for a long time.
  cat <<JSON
{"spec": "http://127.0.0.1:$port/v1/sys/internal/specs/openapi", "url": "http://127.0.0.1:$port/v1",
 "headers": {"X-Vault-Token": "benchmark"},
 "exclude": ["/sys/(seal|step-down|monitor|pprof/(profile|trace))\$", "/revoke-self\$"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
