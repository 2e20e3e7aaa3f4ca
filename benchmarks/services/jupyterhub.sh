#!/usr/bin/env bash
# JupyterHub: Tornado, OpenAPI 3.0, SQLite. It has no proxy, and starts no user's server.
# Usage: jupyterhub.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  uv venv -q --clear --python 3.11 "$dir/venv"
  uv pip install -q --compile-bytecode --python "$dir/venv" "jupyterhub==5.*" pyyaml pip
  # Only the source distribution has the document.
  "$dir/venv/bin/pip" download -q --no-deps --no-binary jupyterhub -d "$dir" "jupyterhub==5.*"
  tar -xzf "$dir"/jupyterhub-*.tar.gz -C "$dir" --wildcards '*/rest-api.yml'
}

serve() {
  cd "$(mktemp -d)"
  cat >jupyterhub_config.py <<PYTHON
from jupyterhub.proxy import Proxy
from jupyterhub.spawner import Spawner


class NoProxy(Proxy):
    should_start = False

    async def add_route(self, *route): ...
    async def delete_route(self, route): ...
    async def get_all_routes(self): return {}


c.JupyterHub.proxy_class, c.JupyterHub.spawner_class = NoProxy, Spawner
c.JupyterHub.authenticator_class, c.Authenticator.admin_users = "dummy", {"bench"}
c.JupyterHub.hub_bind_url = "http://127.0.0.1:$port"
c.JupyterHub.api_tokens = {"bench-token-0123456789": "bench"}
c.JupyterHub.log_level = "WARN"
PYTHON
  exec "$dir/venv/bin/jupyterhub"
}

describe() {
  "$dir/venv/bin/python" -c 'import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), open("document.json", "w"), default=str)' \
    "$(find "$dir" -name 'rest-api.y*ml' | head -1)"
  # Left out: stopping the hub, and what needs a proxy or a user's server.
  cat <<JSON
{"spec": "file://$PWD/document.json", "url": "http://127.0.0.1:$port/hub/api",
 "headers": {"Authorization": "token bench-token-0123456789"}, "exclude": ["^/shutdown", "^/proxy", "/servers?(/|\$)"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
