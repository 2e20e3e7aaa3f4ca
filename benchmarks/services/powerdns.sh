#!/usr/bin/env bash
# PowerDNS Authoritative Server from Debian: C++, Swagger 2.0, SQLite.
# Usage: powerdns.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  mkdir -p "$dir" && cd "$dir"
  # Unpacked, not installed, so that no service starts.
  apt-get install -y -qq --download-only --no-install-recommends -o Dir::Cache::archives="$dir" pdns-server pdns-backend-sqlite3
  for package in *.deb; do dpkg -x "$package" root; done
}

serve() {
  cd "$(mktemp -d)"
  python3 -c 'import sqlite3, sys; sqlite3.connect("db").executescript(open(sys.argv[1]).read())' \
    "$(find "$dir/root" -name schema.sqlite3.sql -type f | head -1)"
  local libraries=$dir/root/usr/lib/$(uname -m)-linux-gnu
  LD_LIBRARY_PATH=$libraries exec "$dir/root/usr/sbin/pdns_server" --no-config --module-dir="$libraries/pdns" \
    --socket-dir=. --launch=gsqlite3 --gsqlite3-database=db --gsqlite3-dnssec --local-address=127.0.0.1 --local-port=5300 \
    --security-poll-suffix= --api --api-key=bench-key-1 --webserver-address=127.0.0.1 --webserver-port="$port"
}

describe() {
  curl -fsS --noproxy '*' -H 'X-API-Key: bench-key-1' -H 'Accept: application/json' -o document.json \
    "http://127.0.0.1:$port/api/docs"
  cat <<JSON
{"spec": "file://$PWD/document.json", "url": "http://127.0.0.1:$port/api/v1", "headers": {"X-API-Key": "bench-key-1"},
 "exclude": ["^\$"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
