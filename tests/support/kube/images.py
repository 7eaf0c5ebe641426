"""Images that a test makes from this machine's files, with no base, and gives to the node."""

import hashlib
import io
import json
import os
import platform
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests.support.kube.node import importing


def with_libraries(program):
    """A dynamically linked program, with its loader and its libraries."""
    listed = subprocess.run(["ldd", program], check=True, capture_output=True, text=True).stdout
    return [Path(program), *(Path(os.path.normpath(it)) for it in re.findall(r"/\S+", listed))]


def placed(path):
    """Where a file lies in an image. A pod's own /tmp would hide those of a clone in /tmp."""
    return f"/opt{path}" if str(path).startswith("/tmp/") else str(path)


def build_image(name, paths, entrypoint, cmd=None):
    """An image that holds only these files and folders, as `placed`. Returns its name."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as archive:
        for path in dict.fromkeys(paths):
            archive.add(path, placed(path))
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        # A user's name, as many images have, which the kubelet cannot verify to be no root.
        "config": {"Entrypoint": entrypoint, "Cmd": cmd, "User": "app"},
        "rootfs": {
            "type": "layers",
            "diff_ids": [f"sha256:{hashlib.sha256(layer.getbuffer()).hexdigest()}"],
        },
    }
    reference = f"localhost/{name}:test"
    manifest = [{"Config": "config.json", "RepoTags": [reference], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer.getvalue(),
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tempfile.NamedTemporaryFile() as file:
        with tarfile.open(file.name, "w") as archive:
            for member, content in members.items():
                entry = tarfile.TarInfo(member)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        with importing([file.name]):
            pass
    return reference
