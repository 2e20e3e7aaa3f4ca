#!/usr/bin/env bash
# WireMock's admin API: Java and Jetty, OpenAPI 3, in memory.
# Usage: wiremock.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  mkdir -p "$dir" && cd "$dir"
  mvn -q -B dependency:copy -Dartifact=org.wiremock:wiremock-standalone:3.13.1 -DoutputDirectory=.
}

serve() {
  cd "$(mktemp -d)"
  exec java -jar "$dir"/wiremock-standalone-*.jar --bind-address 127.0.0.1 --port "$port" --disable-banner
}

describe() {
  cat <<JSON
{"spec": "http://127.0.0.1:$port/__admin/docs/swagger", "url": "http://127.0.0.1:$port", "headers": {},
 "exclude": ["/shutdown\$"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
