import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.packaging.tools import run

PACKAGES = {".": ("app", "services", "models_store"), "client": ("robocast_client",)}


@pytest.mark.parametrize("project", PACKAGES)
def test_a_wheel_holds_every_file_of_its_packages_and_nothing_else(project, source, built):
    """It is made from the sdist, which must therefore hold them too."""
    names = zipfile.ZipFile(built[project][1]).namelist()
    committed = run("git", "ls-files", *PACKAGES[project], cwd=source / project).split()
    assert {name for name in names if ".dist-info/" not in name} == set(committed)


@pytest.mark.parametrize("project", PACKAGES)
def test_an_sdist_holds_no_other_folder(project, built):
    with tarfile.open(built[project][0]) as sdist:
        folders = {Path(member.name).parts[1:2] for member in sdist if member.isdir()}
    assert {folder[0] for folder in folders if folder and not folder[0].endswith(".egg-info")} == set(
        PACKAGES[project]
    )
