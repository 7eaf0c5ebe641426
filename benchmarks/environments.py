"""Virtual environments under .tools, for packages that the project itself must not depend on."""

import subprocess
import sys
from pathlib import Path

from tests.support.processes import ROOT


def python_with(requirements: Path) -> Path:
    """The interpreter of a venv that holds `NAME-requirements.txt`. Installs it when needed."""
    folder = ROOT / ".tools" / requirements.stem.removesuffix("-requirements")
    python, stamp = folder / "bin/python", folder / "installed"
    wanted = sys.version + requirements.read_text()
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {requirements.relative_to(ROOT)} into {folder.relative_to(ROOT)}")
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--requirement", requirements], check=True)
        stamp.write_text(wanted)
    return python
