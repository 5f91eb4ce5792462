"""Runs clang-tidy on every C++ file of a build, and skips those that are as they were when they last passed.

Usage: tidy.py CLANG_TIDY BUILD_FOLDER JOBS
"""

import hashlib
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Unit:
    source: Path
    compiler: str
    flags: list[str]


def units_of(build: Path) -> list[Unit]:
    """Our own sources. Where the build joins several into one unit, each is checked alone, with that unit's flags."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *flags = shlex.split(entry["command"])
        flags = [flag for flag in flags[: flags.index("-o")] if flag not in ("-Werror", "-fno-semantic-interposition")]
        file = Path(entry["file"])
        sources = [file]
        if file.is_relative_to(build):
            sources = [
                Path(line.split('"')[1]) for line in file.read_text().splitlines() if line.startswith("#include")
            ]
        units += [Unit(source, compiler, flags) for source in sources if not source.is_relative_to(ROOT / ".venv")]
    return units


def fingerprint(unit: Unit, tool_version: bytes) -> str:
    """Changes with the flags, the checks, and any file that the unit includes."""
    rule = subprocess.run([unit.compiler, *unit.flags, "-M", "-MT", "_", unit.source], capture_output=True, check=True)
    inputs = [Path(word) for word in shlex.split(rule.stdout.decode().replace("\\\n", " "))[1:]]
    inputs += [file for folder in unit.source.parents if (file := folder / ".clang-tidy").exists()]
    digest = hashlib.sha256(tool_version + repr(unit).encode())
    for file in inputs:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def main(clang_tidy: str, build: Path, jobs: int) -> int:
    passed = build / "tidy-passed"
    passed.mkdir(exist_ok=True)
    version = subprocess.run([clang_tidy, "--version"], capture_output=True, check=True).stdout

    def check(unit: Unit) -> bool:
        stamp = passed / fingerprint(unit, version)
        if not stamp.exists():
            command = [clang_tidy, "--quiet", str(unit.source), "--", *unit.flags]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                print(result.stdout + result.stderr, flush=True)
                return False
            stamp.touch()
        return True

    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(check, units_of(build)))
    print(f"clang-tidy: {results.count(False)} of {len(results)} files have findings")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])))
