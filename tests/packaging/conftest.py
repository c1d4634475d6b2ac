import shutil
import subprocess

import pytest

from tests.packaging.tools import build
from tests.support.calls import needs
from tests.support.servers import ROOT


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A git repository, outside the checkout, of all that committing the working tree would hold."""
    needs(shutil.which("git") and (ROOT / ".git").exists(), "this is not a git checkout")
    folder = tmp_path_factory.mktemp("source")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-verify", "--message", "Snapshot"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def built(source, tmp_path_factory):
    """The sdist and the wheel of each project, by its folder."""
    return {project: build(source / project, tmp_path_factory.mktemp("dist")) for project in (".", "client")}
