#!/usr/bin/env bash
# Garage's admin API: Rust, OpenAPI 3.1, with a verb in each path.
# Usage: garage.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  micromamba create -q -y -p "$dir" -c conda-forge garage=2.2.0
  "$dir/bin/garage" admin-api-schema >"$dir/openapi.json"
}

serve() {
  cd "$(mktemp -d)"
  export GARAGE_CONFIG_FILE=$PWD/garage.toml PATH=$dir/bin:$PATH RUST_LOG=warn
  cat >garage.toml <<TOML
metadata_dir = "$PWD/meta"
data_dir = "$PWD/data"
replication_factor = 1
rpc_bind_addr = "127.0.0.1:3901"
rpc_public_addr = "127.0.0.1:3901"
rpc_secret = "$(printf 'ab%.0s' {1..32})"
s3_api = {s3_region = "garage", api_bind_addr = "127.0.0.1:3900"}
admin = {api_bind_addr = "127.0.0.1:$port", admin_token = "benchmark"}
TOML
  echo "$PWD/garage.toml" >"$dir/last-config"
  exec garage server
}

describe() {
  # A cluster stores nothing until its one node has a role.
  GARAGE_CONFIG_FILE=$(cat "$dir/last-config") && export GARAGE_CONFIG_FILE PATH=$dir/bin:$PATH
  garage layout assign -z here -c 1G "$(garage node id -q | cut -d @ -f 1)" >&2
  garage layout apply --version 1 >&2
  cat <<JSON
{"spec": "file://$dir/openapi.json", "url": "http://127.0.0.1:$port", "headers": {"Authorization": "Bearer benchmark"},
 "exclude": ["/ConnectClusterNodes\$"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
