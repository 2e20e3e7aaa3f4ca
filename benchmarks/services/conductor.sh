#!/usr/bin/env bash
# Conductor: Java and Spring Boot, OpenAPI 3, on Redis and without a search index.
# Usage: conductor.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  mkdir -p "$dir" && cd "$dir"
  micromamba create -q -y -p "$dir/env" -c conda-forge redis-server
  mvn -q -B dependency:copy -Dartifact=com.netflix.conductor:conductor-server:3.15.0:jar:boot -DoutputDirectory=.
}

serve() {
  cd "$(mktemp -d)"
  "$dir/env/bin/redis-server" --bind 127.0.0.1 --save "" --daemonize yes
  exec java -jar "$dir"/conductor-server-*.jar --server.address=127.0.0.1 --server.port="$port" \
    --conductor.db.type=redis_standalone --conductor.redis.hosts=127.0.0.1:6379:local --conductor.indexing.enabled=false
}

describe() {
  # The measuring script needs at least one pattern to exclude.
  cat <<JSON
{"spec": "http://127.0.0.1:$port/api-docs", "url": "http://127.0.0.1:$port", "headers": {}, "exclude": ["^/nothing\$"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
