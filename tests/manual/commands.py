"""Commands that install, serve or measure. Other tests run them, so here what they name only has to exist."""

import re
import tomllib
from importlib.util import find_spec
from pathlib import Path

import typer
import yaml

from app.cli import cli
from tests.support.servers import ROOT


def make(arguments):
    targets = re.findall(r"^([\w.-]+):", (ROOT / "Makefile").read_text(), re.M)
    for word in arguments:
        assert word in targets or "=" in word, f"The Makefile has no target {word}."


def robocast(arguments):
    if "--help" not in arguments:
        commands = typer.main.get_command(cli).commands
        assert arguments[0] in commands, f"robocast has no command {arguments[0]}."
        commands[arguments[0]].make_context(arguments[0], arguments[1:])


def docker(arguments):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    if arguments[0] == "compose":
        named = re.findall(
            r"(?:--scale|exec|run|logs|restart|stop)(?: -\S+)* (\w[\w-]*)", " ".join(arguments)
        )
        assert set(named) <= set(services), f"The compose file's services are {list(services)}."


def pip(arguments):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for word in arguments:
        place, _, wanted = (
            word.partition("#subdirectory=")[2].partition("[") if "#" in word else word.partition("[")
        )
        if "#" in word or place.startswith(".") or place.endswith(".txt"):
            assert (ROOT / place).exists(), f"There is no {place} to install."
        if place in (".", "robocast"):
            assert set(re.findall(r"\w+", wanted)) <= set(extras), f"The extras are {list(extras)}."


def pytest(arguments):
    for word in arguments:
        assert not word.startswith("tests") or (ROOT / word).exists(), f"There is no {word}."


def python(arguments):
    if arguments[0] != "-m":
        assert (ROOT / arguments[0]).exists(), f"There is no {arguments[0]}."
    elif arguments[1] in CHECKS:
        CHECKS[arguments[1]](arguments[2:])
    else:
        module = find_spec(arguments[1])
        assert module, f"There is no module {arguments[1]}."
        if Path(module.origin).is_relative_to(ROOT / "benchmarks"):
            source = Path(module.origin)
            text = "".join(
                path.read_text()
                for path in (source.parent.glob("*.py") if module.submodule_search_locations else [source])
            )
            for option in re.findall(r"--[\w-]+", " ".join(arguments)):
                assert option in text, f"{arguments[1]} has no option {option}."


def git(arguments):
    assert arguments[0] == "clone"


CHECKS = {check.__name__: check for check in (make, robocast, docker, pip, pytest, python, git)} | {
    "python3": python
}
