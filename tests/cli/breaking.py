"""Breaks a part of the shared installation for the length of a block."""

import contextlib
import json


@contextlib.contextmanager
def replaced(kubectl, kind, name, pointer, value):
    original = json.loads(kubectl("get", kind, name, "-ojson", "--show-managed-fields"))
    old = original
    for step in pointer.split("/")[1:]:
        old = old[int(step) if step.isdecimal() else step]

    def put(place, new):
        patch = json.dumps([{"op": "replace", "path": place, "value": new}])
        kubectl("patch", kind, name, "--type=json", "--patch", patch)

    put(pointer, value)
    try:
        yield
    finally:
        put(pointer, old)
        # Or a later `helm upgrade` would find that the field is no longer its own.
        put("/metadata/managedFields", original["metadata"]["managedFields"])
