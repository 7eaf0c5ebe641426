"""Copies the runner into a folder from which it runs in any Linux image, even an empty one.

The copy has its own Python, C library and dynamic loader. An init container runs this module.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pillion_core
import pillion_runtime
from pillion_core import runner

_UNUSED = shutil.ignore_patterns(
    *("config-3*", "dist-packages", "site-packages", "ensurepip", "idlelib", "lib2to3"),
    *("pydoc_data", "test", "tkinter", "turtledemo", "_test*", "_tkinter*", "*.opt-?.pyc"),
)


def copy(folder: Path) -> None:
    """The copy works only at this same path, which is written into its Python."""
    python, libraries = folder / "bin/python", folder / "lib"
    modules = libraries / f"python{sysconfig.get_python_version()}"
    trees = {Path(sysconfig.get_path(name)): modules for name in ("stdlib", "purelib")}
    for package in (pillion_core, pillion_runtime):
        trees[Path(package.__path__[0])] = modules / package.__name__
    extensions = []

    def copy_file(source: str, target: str) -> None:
        shutil.copy2(source, target)
        if source.endswith(".so"):
            extensions.append(source)

    for source, target in trees.items():
        shutil.copytree(source, target, ignore=_UNUSED, copy_function=copy_file, dirs_exist_ok=True)
    python.parent.mkdir(exist_ok=True)
    original = Path(sys.executable).resolve()
    shutil.copy(original, python)

    loader = Path(_output("patchelf", "--print-interpreter", original).strip())
    needed = set(re.findall(r"=> (/\S+)", _output("ldd", original, *extensions)))
    # The C library loads this one by name when a thread ends, so ldd does not list it.
    needed |= {str(Path(it).with_name("libgcc_s.so.1")) for it in needed if "/libc.so" in it}
    for library in (loader, *map(Path, needed)):
        shutil.copy(library, libraries / library.name)
    # Python's RPATH holds for each library that has no search path of its own, and unlike a
    # RUNPATH it wins over the image's LD_LIBRARY_PATH.
    _output("patchelf", "--remove-rpath", *libraries.glob("lib*.so*"), *modules.rglob("*.so"))
    _output("patchelf", "--force-rpath", "--set-rpath", libraries, python)
    _output("patchelf", "--set-interpreter", libraries / loader.name, python)


def _output(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    copy(Path(runner.COPY_FOLDER))
    Path(runner.HOLDING_PIPE).unlink(missing_ok=True)
    os.mkfifo(runner.HOLDING_PIPE)
