#!/bin/sh
# Installs published stdio servers into .tools/bridge, with their commands in .tools/bridge/bin.
# Needs Node 22 and the project's .venv. Does nothing if they are current.
set -eu
cd "$(dirname "$0")/../.."
PATH="$PWD/.tools/conda/bin:$PATH"
target=.tools/bridge

cmp -s tests/bridge/install.sh "$target/installed" && exit 0
mkdir -p "$target/bin"
target=$(cd "$target" && pwd -P)

# --before freezes the indirect dependencies too; a lock file would name a registry.
npm install --prefix "$target" --before 2026-12-24 --save-exact --no-package-lock \
  --ignore-scripts --no-audit --no-fund --loglevel error \
  @modelcontextprotocol/server-everything@2026.8.31 \
  @modelcontextprotocol/server-filesystem@2026.8.31 \
  @modelcontextprotocol/server-memory@2026.8.31

# These choose their own version of the SDK, so they get an environment of their own.
.venv/bin/python -m venv --without-pip "$target/venv"
.venv/bin/pip --python "$target/venv/bin/python" install --quiet --disable-pip-version-check \
  mcp-server-time==2026.10.19 mcp-server-git==2026.10.19

for name in everything filesystem memory; do
  ln -sf "../node_modules/.bin/mcp-server-$name" "$target/bin/"
done
ln -sf ../venv/bin/mcp-server-time ../venv/bin/mcp-server-git "$target/bin/"

cp tests/bridge/install.sh "$target/installed"
