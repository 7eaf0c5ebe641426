#!/bin/sh
# Downloads published wheels into .tools/packages, for the test cluster's package mirror to serve.
# Needs the project's .venv. Does nothing if they are current.
set -eu
cd "$(dirname "$0")/../.."
target=.tools/packages

cmp -s tests/cluster/install.sh "$target/installed" && exit 0
rm -rf "$target"
mkdir -p "$target"

# For the Python of the test images' base.
.venv/bin/pip download --quiet --disable-pip-version-check --dest "$target/wheels" \
  --python-version 3.11 --only-binary :all: mcp-server-time==2026.10.19 mcp-server-git==2026.10.19

cp tests/cluster/install.sh "$target/installed"
