#!/bin/sh
# Installs the official conformance suite, its reference servers and server-everything into
# .tools/interop. Needs Node 22 and the project's .venv. Does nothing if they are current.
set -eu
cd "$(dirname "$0")/../.."
PATH="$PWD/.tools/conda/bin:$PATH"
target=.tools/interop
mcp=2.4.1

cmp -s tests/interop/install.sh "$target/installed" && exit 0
mkdir -p "$target"

# --before freezes the indirect dependencies too; a lock file would name a registry.
npm install --prefix "$target" --before 2026-12-24 --save-exact --no-package-lock \
  --ignore-scripts --no-audit --no-fund --loglevel error \
  @modelcontextprotocol/conformance@0.2.0-alpha.12 \
  everything@npm:@modelcontextprotocol/server-everything@2.4.1 \
  everything-legacy@npm:@modelcontextprotocol/server-everything@2026.8.31

# The suite ships no server. The Python SDK's source distribution has the one that it expects.
.venv/bin/pip download --quiet --disable-pip-version-check --no-deps --no-binary mcp \
  --dest "$target" "mcp==$mcp"
tar -xzf "$target/mcp-$mcp.tar.gz" -C "$target" --strip-components 4 \
  "mcp-$mcp/examples/servers/everything-server/mcp_everything_server"
rm "$target/mcp-$mcp.tar.gz"

# That server has no tasks, and FastMCP does. These are what it needs beyond the project's own.
rm -rf "$target/fastmcp"
.venv/bin/pip install --quiet --disable-pip-version-check --no-deps --target "$target/fastmcp" \
  fastmcp-slim==4.1.4 fastmcp-tasks==4.1.4 beartype==0.23.1 burner-redis==0.1.7 \
  cachetools==8.0.5 cloudpickle==3.1.3 cronsim==2.9 exceptiongroup==1.3.2 griffelib==2.5.0 \
  jsonref==1.1.0 platformdirs==4.16.0 py-key-value-aio==0.4.6 pydantic-settings==2.16.4 \
  pydocket==0.36.1 python-dotenv==1.2.5 uncalled-for==0.7.0

cp tests/interop/install.sh "$target/installed"
