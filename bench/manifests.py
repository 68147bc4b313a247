"""Dorsal's resources, as the JSON that `dorsal serve -f` and kubectl read."""

import json


def resource(kind: str, name: str, **spec: object) -> str:
    head = {"apiVersion": "dorsal.dev/v1alpha1", "kind": kind, "metadata": {"name": name}}
    return json.dumps(head | {"spec": spec})


def stream(manifests: list[str]) -> str:
    return "".join(f"---\n{manifest}\n" for manifest in manifests)
