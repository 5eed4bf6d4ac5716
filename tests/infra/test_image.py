"""What can be checked of the image without building it."""

import re
import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = dict(re.findall(r"^(\S+)==(\S+)$", (ROOT / "infra/requirements.txt").read_text(), re.MULTILINE))


def test_pins_meet_every_dependency():
    linux = {"sys_platform": "linux", "platform_machine": "x86_64"}
    for needed in map(Requirement, PROJECT["dependencies"]):
        if not needed.marker or needed.marker.evaluate(linux):
            pinned = PINS.get(canonicalize_name(needed.name))
            assert pinned and pinned in needed.specifier, f"{needed}: run infra/pin.py"


def test_rayjob_names_the_images_ray():
    rayjob = yaml.safe_load((ROOT / "infra/kubernetes/rayjob/rayjob.yaml").read_text())
    assert rayjob["spec"]["rayClusterSpec"]["rayVersion"] == PINS["ray"]


def test_dockerfile_copies_only_what_exists_and_is_sent_to_the_builder():
    lines = re.findall(r"^COPY (.+) \S+$", (ROOT / "infra/Dockerfile").read_text(), re.MULTILINE)
    copied = {source for line in lines for source in line.split()}
    assert copied == set(re.findall(r"^!(\S+?)/?$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in copied)


def test_pins_are_bare_versions_that_pip_takes_as_constraints():
    lines = [line for line in (ROOT / "infra/requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert [line for line in lines if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", line)] == []
