#!/bin/sh
# Installs oidc-provider into .tools/oidc. Needs Node 22. Does nothing if it is current.
set -eu
cd "$(dirname "$0")/../.."
PATH="$PWD/.tools/conda/bin:$PATH"
target=.tools/oidc

cmp -s tests/oidc/install.sh "$target/installed" && exit 0
mkdir -p "$target"

# --before freezes the indirect dependencies too; a lock file would name a registry.
npm install --prefix "$target" --before 2026-12-24 --save-exact --no-package-lock \
  --ignore-scripts --no-audit --no-fund --loglevel error \
  oidc-provider@9.16.1

cp tests/oidc/install.sh "$target/installed"
