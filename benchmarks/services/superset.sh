#!/usr/bin/env bash
# Apache Superset: Flask-AppBuilder, OpenAPI 3.0, SQLite. It has no worker and no example data.
# Usage: superset.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

configure() {
  cd "$1"
  cat >superset_config.py <<PYTHON
SECRET_KEY = "bench-secret-0123456789-0123456789-0123456789"
SQLALCHEMY_DATABASE_URI = "sqlite:///$1/superset.db?check_same_thread=false"
WTF_CSRF_ENABLED = TALISMAN_ENABLED = RATELIMIT_ENABLED = False
JWT_ACCESS_TOKEN_EXPIRES = 36000
PYTHON
  export HOME=$1 SUPERSET_CONFIG_PATH=$1/superset_config.py FLASK_APP=superset
}

install() {
  uv venv -q --clear --python 3.11 "$dir/venv"
  uv pip install -q --compile-bytecode --python "$dir/venv" "apache-superset==6.*" rich cachetools "flask-caching<2.4"
  mkdir -p "$dir/template" && configure "$dir/template"
  "$dir/venv/bin/superset" db upgrade
  "$dir/venv/bin/superset" fab create-admin --username bench --password bench-password --email bench@example.com \
    --firstname Bench --lastname Mark
  "$dir/venv/bin/superset" init
}

serve() {
  configure "$(mktemp -d)"
  cp "$dir/template/superset.db" .
  exec "$dir/venv/bin/superset" run --host 127.0.0.1 --port "$port" --with-threads
}

describe() {
  local token
  token=$(curl -fsS --noproxy '*' -H 'Content-Type: application/json' "http://127.0.0.1:$port/api/v1/security/login" \
    -d '{"username": "bench", "password": "bench-password", "provider": "db"}' |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["access_token"])')
  cat <<JSON
{"spec": "http://127.0.0.1:$port/api/v1/_openapi", "url": "http://127.0.0.1:$port",
 "headers": {"Authorization": "Bearer $token"}, "exclude": ["^\$"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
