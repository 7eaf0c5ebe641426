"""Namespaces that last as long as a fixture."""

import contextlib


@contextlib.contextmanager
def namespaces(kubectl, explain=lambda: False):
    """Yields `Kubectl.new_namespace`. At the end, prints their state if `explain()`."""
    made = []

    def new(*arguments, **options):
        made.append(kubectl.new_namespace(*arguments, **options))
        return made[-1]

    yield new
    if made and explain():
        print(*(namespace.report() for namespace in made), sep="\n")
    if made:
        names = [namespace.namespace for namespace in made]
        kubectl("delete", "namespace", "--wait=false", "--ignore-not-found", *names)
