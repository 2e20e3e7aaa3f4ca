#!/usr/bin/env bash
# NocoDB: Node and NestJS, OpenAPI 3.1, PostgreSQL. Its document is part of its bundle.
# Usage: nocodb.sh install DIR | serve DIR PORT | describe DIR PORT
# Run `serve` in a network namespace that has only loopback.
set -euo pipefail
verb=${1:?verb} dir=$(realpath -m "${2:?DIR}") port=${3:-}

install() {
  micromamba create -q -y -p "$dir/env" -c conda-forge "nodejs=22" postgresql
  cd "$dir" && export PATH=$dir/env/bin:$PATH
  echo '{"overrides": {"xlsx": "0.18.5"}}' >package.json # The version that it asks for is in no registry.
  npm install --silent --no-audit --ignore-scripts --legacy-peer-deps nocodb@0.265.1 express@4
  CPATH=$dir/env/include LIBRARY_PATH=$dir/env/lib CFLAGS=-O0 npm_config_nodedir=$dir/env \
    npm_config_build_from_source=true npm rebuild sqlite3
  node -e 'const bundle = fs.readFileSync("node_modules/nocodb/dist/bundle.js", "utf8")
    const text = bundle.match(/JSON\.parse\((\x27{"openapi":"3.1.0"[^}]*},"info":{"title":"nocodb".*?[^\\]\x27)\)/)[1]
    fs.writeFileSync("openapi.json", eval(text))'
}

serve() {
  cd "$(mktemp -d)" && chown nobody .
  export PATH=$dir/env/bin:$PATH NODE_PATH=$dir/node_modules
  setpriv --reuid=nobody initdb -A trust -U bench -D data >/dev/null
  setpriv --reuid=nobody pg_ctl -D data -w -o "-h 127.0.0.1 -k $PWD -c fsync=off" start
  export NC_DB="pg://127.0.0.1:5432?u=bench&p=bench&d=postgres" NC_DISABLE_TELE=true PORT=$port \
    NC_ADMIN_EMAIL=bench@example.com NC_ADMIN_PASSWORD=Bench-password-1
  # Without the flag, a NUL in `base_id` ends the process. The figure for first contact was measured without it.
  exec node --unhandled-rejections=warn -e 'const app = require("express")(), server = http.createServer(app)
    require("nocodb").Noco.init({}, server, app).then(noco => (app.use(noco), server.listen(process.env.PORT, "127.0.0.1")))'
}

describe() {
  token=$(curl -sf "http://127.0.0.1:$port/api/v1/auth/user/signin" -H "Content-Type: application/json" \
    -d '{"email": "bench@example.com", "password": "Bench-password-1"}' | cut -d '"' -f 4)
  cat <<JSON
{"spec": "file://$dir/openapi.json", "url": "http://127.0.0.1:$port", "headers": {"xc-auth": "$token"},
 "exclude": ["/signout\$"]}
JSON
}

case $verb in
  install) install ;;
  serve | describe) : "${port:?PORT}"; "$verb" ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
