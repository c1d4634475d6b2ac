"""Someone who types a page into a terminal and a Python prompt, from top to bottom."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import yaml

from tests.manual.commands import CHECKS
from tests.support.servers import ROOT

SHOWN_ONLY = ("text", "csv")

# Each stands in for a program on the reader's PATH.
RECORD = """{ printf '%s\\037' "${0##*/}" "$@"; printf '\\036'; } >> "$READER/commands" """
PYTHON = f"""case "$1 $2" in "-m json.tool") ;; -m*|examples/*) {RECORD}; exit ;; esac; exec "{sys.executable}" "$@" """
# A failure is noted in a file, since a pipe or $(...) would hide it. 23 only means that `head` has had enough.
CURL = """
fail=--fail-with-body
for word; do case $word in --fail) fail= ;; --*) ;; -*f*) fail= ;; esac; done
"{curl}" -q -sS --max-time 120 $fail --noproxy '*' --connect-to "::{address}" "$@"
status=$?
case $status in 0|23) exit 0 ;; esac
echo "curl $*" >> "$READER/failures"
exit $status
"""


class Reader:
    """Runs blocks in the current folder, against the server at `address` in place of localhost:8000."""

    def __init__(self, address, scratch, monkeypatch):
        self.address, self.scratch, self.names = address, scratch, {"__name__": "__main__"}
        monkeypatch.setenv("ROBOCAST_URL", f"http://{address}")
        monkeypatch.setattr(httpx.Client, "send", self._checked(httpx.Client.send))

        # Where `make` leaves the environment, so that a page may name its programs by their paths.
        programs = Path(".venv/bin").absolute()
        programs.mkdir(parents=True)
        scripts = dict.fromkeys(CHECKS, RECORD) | {"python": PYTHON, "python3": PYTHON, "activate": ""}
        scripts["curl"] = CURL.format(curl=shutil.which("curl"), address=address)
        for name, script in scripts.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        self.variables = os.environ | {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "client"),
            "READER": str(scratch),
        }

    def follow(self, block):
        code = re.sub(r"(localhost|127\.0\.0\.1):8000\b", self.address, block.code)
        if block.language == "sh":
            self._shell(code)
        elif block.language == "python":
            exec(compile("\n" * block.line + code, "the page", "exec"), self.names)
        elif block.language == "json":
            json.loads(code)
        elif block.language == "yaml":
            yaml.safe_load(code)
        else:
            assert block.language in SHOWN_ONLY, (
                f"Tag the block sh, python, json, yaml or one of {SHOWN_ONLY}."
            )

    def _shell(self, code):
        # With -a, variables reach the next block too.
        script = f'cd() {{ :; }}\n{code}\nwait\nenv -0 > "$READER/variables"'
        ended = subprocess.run(
            ["bash", "-aec", script],
            env=self.variables,
            capture_output=True,
            text=True,
            errors="replace",
            stdin=subprocess.DEVNULL,
            timeout=600,
        )
        said = f"{self._take('failures')}{ended.stdout[-1500:]}\n{ended.stderr[-1500:]}"
        assert ended.returncode == 0, said
        assert not said.startswith("curl "), said
        assert '"status":"failed"' not in ended.stdout, said
        self.variables = dict(pair.split("=", 1) for pair in self._take("variables").split("\0")[:-1])
        for command in self._take("commands").split("\x1e")[:-1]:
            program, *arguments = command.split("\x1f")[:-1]
            CHECKS[program](arguments)

    def _take(self, name):
        """What the last block has left in this file."""
        path = self.scratch / name
        path.touch()
        text = path.read_text()
        path.unlink()
        return text

    def _checked(self, send):
        def checked(client, request, **options):
            assert request.url.netloc.decode() == self.address, "Write the address as localhost:8000."
            reply = send(client, request, **options)
            # The client raises its own errors, and a page may show how to catch them.
            if not request.headers["user-agent"].startswith("robocast-client"):
                assert not reply.is_error, reply.read()
            return reply

        return checked
