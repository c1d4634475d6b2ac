"""Requests that a page names in its prose, such as `GET …/tiles.json`."""

import re

REQUEST = re.compile(r"(GET|POST|PUT|DELETE) (…?/[^\s?]*)\??(\S*)")


def is_documented(request, openapi):
    """Whether some operation has this method, path and query parameters. A path may go on from a model's."""
    method, path, query = REQUEST.match(request).groups()
    readings = path, "/v1/{kind}/{name}" + path.removeprefix("…")
    wanted = set(re.findall(r"(\w+)=", query))
    return any(
        wanted <= {parameter["name"] for parameter in operations[method.lower()].get("parameters", ())}
        for known, operations in openapi["paths"].items()
        if method.lower() in operations
        and any(_agree(each.split("/"), known.split("/")) for each in readings)
    )


def _agree(ours, theirs):
    return len(ours) == len(theirs) and all(
        a == b or a.startswith("{") or b.startswith("{") for a, b in zip(ours, theirs, strict=True)
    )
