#!/usr/bin/env bash
# n8n's public API: Node and Express, OpenAPI 3, SQLite.
# Usage: n8n.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  micromamba create -q -y -p "$dir/env" -c conda-forge "nodejs=24"
  cd "$dir" && export PATH=$dir/env/bin:$PATH
  echo '{"overrides": {"xlsx": "0.18.5"}}' >package.json # The version that it asks for is in no registry.
  npm install --silent --no-audit --ignore-scripts --legacy-peer-deps n8n@2.40.5
  CPATH=$dir/env/include LIBRARY_PATH=$dir/env/lib CFLAGS=-O0 npm_config_nodedir=$dir/env \
    npm_config_build_from_source=true npm rebuild sqlite3 isolated-vm
}

serve() {
  cd "$(mktemp -d)"
  export PATH=$dir/env/bin:$PATH N8N_USER_FOLDER=$PWD N8N_PORT=$port N8N_LISTEN_ADDRESS=127.0.0.1 \
    N8N_DIAGNOSTICS_ENABLED=false N8N_VERSION_NOTIFICATIONS_ENABLED=false N8N_SECURE_COOKIE=false
  exec "$dir/node_modules/.bin/n8n" start
}

describe() {
  local url=http://127.0.0.1:$port jar scopes key
  jar=$(mktemp)
  call() { curl -sf -b "$jar" -c "$jar" -H "Content-Type: application/json" "$url/rest/$1" "${@:2}"; }
  for _ in {1..120}; do call settings | grep -q '^{"data"' && break || sleep 1; done
  call owner/setup -d '{"email": "bench@example.com", "firstName": "A", "lastName": "B", "password": "Bench-password-1"}' >/dev/null
  scopes=$(call api-keys/scopes | sed 's/^{"data"://; s/}$//')
  key=$(call api-keys -d "{\"label\": \"bench\", \"expiresAt\": null, \"scopes\": $scopes}" | sed 's/.*"rawApiKey":"\([^"]*\)".*/\1/')
  # The score is counted from a JSON document.
  curl -sf "$url/api/v1/openapi.yml" | (cd "$dir" && env/bin/node -p 'JSON.stringify(require("yaml").parse(fs.readFileSync(0, "utf8")))') >"$dir/openapi.json"
  cat <<JSON
{"spec": "file://$dir/openapi.json", "url": "$url/api/v1", "headers": {"X-N8N-API-KEY": "$key"},
 "exclude": ["/community-packages"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
