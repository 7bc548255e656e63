"""Runs clang-tidy on each unit of a build tree, unless the same input has passed before.

usage: tidy.py BUILD_FOLDER FILE...
It checks the units that compile or include one of the files. Ninja must have built the tree.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = ROOT / ".cache" / "tidy"
TIDY = "clang-tidy-19"
# After a line like this, readability-duplicate-include lets the next source include a header again.
SEPARATOR = "#undef LAMINA_NEXT_SOURCE\n"
# These tune GCC's code, and Clang refuses them.
GCC_ONLY = ("-fira-", "-fsched", "--param=")


@dataclass(frozen=True)
class Unit:
    """What one run of the compiler reads."""

    flags: list[str]
    sources: list[Path]
    inputs: list[Path]


def inputs_by_object(build: Path) -> dict[str, list[Path]]:
    """The files that each object was compiled from, which Ninja recorded as it built."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    resolve = functools.cache(lambda name: (build / name.strip()).resolve())
    records = [record.splitlines() for record in listing.split("\n\n") if record]
    return {head.split(": #")[0]: [resolve(name) for name in names] for head, *names in records}


def read_units(build: Path) -> Iterator[Unit]:
    inputs = inputs_by_object(build)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        if file.suffix == ".cu":
            continue
        words = shlex.split(entry["command"])
        output = words.index("-o")
        sources = [file]
        if file.parent.name == "Unity":
            sources = [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]
        if words[output + 1] in inputs:  # a partial build has not compiled them all
            flags = [word for word in words[1:output] if not word.startswith(GCC_ONLY)]
            yield Unit(flags, sources, inputs[words[output + 1]])


def config_of(unit: Unit) -> Path:
    """A folder's own settings add to the root's."""
    own = unit.sources[0].with_name(".clang-tidy")
    return own if own.exists() else ROOT / ".clang-tidy"


@functools.cache
def digest_of(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes().replace(bytes(ROOT), b"")).digest()


def stamp_of(unit: Unit, version: str) -> Path:
    """The file that marks a pass. Its name depends on all that the verdict does."""
    digest = hashlib.sha256((version + shlex.join(unit.flags).replace(str(ROOT), "")).encode())
    for file in [Path(__file__), ROOT / ".clang-tidy", config_of(unit), *unit.inputs]:
        digest.update(digest_of(file))
    return PASSED / digest.hexdigest()


def findings_in(unit: Unit) -> str:
    """The sources are joined, not included, since some checks look only at the main file."""
    lines: list[str] = []
    places: list[str] = []
    for source in unit.sources:
        own = [*source.read_text().splitlines(keepends=True), SEPARATOR]
        lines += own
        places += [f"{source}:{number}" for number in range(1, len(own) + 1)]
    with tempfile.NamedTemporaryFile("w", suffix=unit.sources[0].suffix, dir=PASSED) as joined:
        joined.writelines(lines)
        joined.flush()
        command = [TIDY, "--quiet", f"--config-file={config_of(unit)}", joined.name, "--"]
        command += [*unit.flags, "-fno-caret-diagnostics"]
        run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if run.returncode == 0:
        return ""
    text = re.sub(re.escape(joined.name) + r":(\d+)", lambda at: places[int(at[1]) - 1], run.stdout)
    return text or f"{TIDY} ended with status {run.returncode} on {unit.sources[0]}\n"


def passes(unit: Unit, version: str) -> bool:
    stamp = stamp_of(unit, version)
    if stamp.exists():
        return True
    findings = findings_in(unit)
    print(findings, end="", flush=True)
    if not findings:
        stamp.touch()
    return not findings


def main(build: str, *names: str) -> int:
    chosen = {Path(name).resolve() for name in names}
    version = subprocess.check_output([TIDY, "--version"], text=True).splitlines()[0]
    units = [unit for unit in read_units(Path(build)) if chosen.intersection(unit.inputs)]
    for file in sorted(chosen.difference(*(unit.inputs for unit in units))):
        if file.suffix in (".c", ".cpp"):
            print(f"lint: skipped {file.relative_to(ROOT)}, which is not built here")
    # The largest go first, so that no core is left idle at the end.
    units.sort(key=lambda unit: len(unit.sources), reverse=True)
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(functools.partial(passes, version=version), units))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
