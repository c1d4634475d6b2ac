"""Building and installing as a user would, with nothing of the checkout in reach."""

import subprocess
import sys

from tests.support.servers import environment


def clean_variables(**settings):
    return {name: value for name, value in environment(**settings).items() if name != "PYTHONPATH"}


def run(*command, cwd, **settings):
    ended = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=clean_variables(**settings),
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert ended.returncode == 0, ended.stdout[-3000:] + ended.stderr[-3000:]
    return ended.stdout


def build(project, folder):
    """The sdist, and the wheel that is made from it."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, project, cwd=folder)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


def install(requirement, source, folder):
    """Make an environment in the folder, and return the folder of its programs."""
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    programs = folder / "venv/bin"
    run(
        programs / "pip",
        "install",
        "--no-compile",
        "--constraint",
        source / "constraints.txt",
        requirement,
        cwd=folder,
    )
    return programs
