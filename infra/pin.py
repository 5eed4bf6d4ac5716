"""Print the installed version of everything that memscan needs: `python infra/pin.py > infra/requirements.txt`."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def installed_closure(requirements: list[str]) -> dict[str, str]:
    versions: dict[str, str] = {}
    seen: set[tuple[str, str]] = set()
    waiting = [(text, "") for text in requirements]  # each with the extra that its parent was asked for
    while waiting:
        text, parent_extra = waiting.pop()
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate({"extra": parent_extra}):
            continue
        name = canonicalize_name(requirement.name)
        versions[name] = metadata.version(name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                waiting += [(needed, extra) for needed in metadata.requires(name) or ()]
    return versions


if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    print("# Written by infra/pin.py, for Python 3.11 on Linux x86-64.")
    for name, version in sorted(installed_closure(project["dependencies"]).items()):
        print(f"{name}=={version}")
