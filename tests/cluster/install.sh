#!/bin/sh
# Downloads published servers into .tools/packages, for the test cluster's package mirror to serve.
# Needs Node 22 and the project's .venv. Does nothing if they are current.
set -eu
cd "$(dirname "$0")/../.."
PATH="$PWD/.tools/conda/bin:$PATH"
target=.tools/packages

cmp -s tests/cluster/install.sh "$target/installed" && exit 0
rm -rf "$target"
mkdir -p "$target"
target=$(cd "$target" && pwd -P)

# --before freezes the indirect dependencies too; a lock file would name a registry.
npm install --prefix "$target" --before 2026-12-24 --save-exact --no-package-lock \
  --ignore-scripts --no-audit --no-fund --loglevel error \
  @modelcontextprotocol/server-everything@2026.8.31 \
  @modelcontextprotocol/server-filesystem@2026.8.31 \
  @modelcontextprotocol/server-memory@2026.8.31

# For the Python of the test images' base.
.venv/bin/pip download --quiet --disable-pip-version-check --dest "$target/wheels" \
  --python-version 3.11 --only-binary :all: mcp-server-time==2026.10.19 mcp-server-git==2026.10.19

cp tests/cluster/install.sh "$target/installed"
