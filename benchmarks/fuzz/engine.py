"""`engine PACKAGES TARGET SECONDS`: one target under Atheris, which takes over the process."""

import importlib
import sys
from pathlib import Path

OURS = ["pillion_cli", "pillion_controller", "pillion_core", "pillion_kube", "pillion_runtime"]

packages, name, seconds = sys.argv[1:]
sys.path.append(packages)
atheris = importlib.import_module("atheris")

with atheris.instrument_imports(include=OURS):
    target = importlib.import_module(f"benchmarks.fuzz.{name}")

folder = Path(".tools/fuzz", name)
corpus, words = folder / "corpus", folder / "words"
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.SEEDS):
    (corpus / f"seed-{number}").write_bytes(seed)
words.write_text(
    "".join('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in target.WORDS)
)

options = {
    "max_total_time": seconds,
    "max_len": target.MAX_INPUT,
    "timeout": 30,
    "dict": words,
    "artifact_prefix": f"{folder}/",
    "verbosity": 0,
    "print_final_stats": 1,
}
atheris.Setup([name, str(corpus), *(f"-{k}={v}" for k, v in options.items())], target.check)
atheris.Fuzz()
