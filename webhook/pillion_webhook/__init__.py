"""The mutating webhook: a pure function from a pod to a JSON Patch, and its server."""
