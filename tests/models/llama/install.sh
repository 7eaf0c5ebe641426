#!/bin/sh
# Installs llama.cpp, a small model and AWS's SDK into .tools/llama, for `make test-long`.
# Needs micromamba. Does nothing if they are current.
set -eu
cd "$(dirname "$0")/../../.."
target=$PWD/.tools/llama
version=$(cat tests/models/llama/install.sh tests/models/llama/convert.py | cksum)

[ "$(cat "$target/installed" 2>/dev/null)" = "$version" ] && exit 0
mkdir -p "$target"

[ -x "$target/conda/bin/llama-server" ] || micromamba create --yes --quiet --prefix "$target/conda" \
  --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'

.venv/bin/pip install --quiet --upgrade --target "$target/boto" boto3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
.venv/bin/pip install --quiet --no-compile --target "$work/packages" gguf huggingface-hub
PYTHONPATH=$work/packages .venv/bin/python tests/models/llama/convert.py \
  HuggingFaceTB/SmolLM2-135M-Instruct "$work/source" "$target/model.gguf"

echo "$version" >"$target/installed"
