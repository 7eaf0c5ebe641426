#!/bin/sh
# Installs what examples/clients needs into .tools/clients, apart from the project's own
# dependencies. Needs Node 22 and the project's .venv. Does nothing if it is current.
set -eu
cd "$(dirname "$0")/../.."
PATH="$PWD/.tools/conda/bin:$PATH"
target=.tools/clients

inputs() {
  cat tests/clients/install.sh tests/clients/constraints.txt \
    examples/clients/requirements.txt examples/clients/package.json
}
inputs | cmp -s - "$target/installed" && exit 0

.venv/bin/python -m venv "$target/venv"
"$target/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
  --requirement examples/clients/requirements.txt --constraint tests/clients/constraints.txt

# --before freezes the indirect dependencies too; a lock file would name a registry.
cp examples/clients/package.json "$target"
npm install --prefix "$target" --before 2026-12-25 --no-package-lock \
  --ignore-scripts --no-audit --no-fund --loglevel error

inputs > "$target/installed"
