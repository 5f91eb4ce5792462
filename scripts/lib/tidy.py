"""Runs clang-tidy on every C++ file of a build, and skips what is as it was when it last passed.

Usage: tidy.py CLANG_TIDY BUILD_FOLDER JOBS

Most of its time goes into the headers of libraries, so the files of one folder and target are checked as one unit.
"""

import hashlib
import json
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ONLY_FOR_GCC = ("-Werror", "-fno-semantic-interposition")
FOR_BPF = ("clang-19", "-target", "bpf", "-O2", "-I/usr/include/x86_64-linux-gnu")
# REQUIRE(a == b) is built on a chained comparison, and the analyzer would spend minutes on the paths through it.
NOT_FOR_CATCH2 = "-bugprone-chained-comparison,-clang-analyzer-*"


def group_sources(build: Path) -> dict[tuple[Path, tuple[str, ...]], list[Path]]:
    """Our own sources, by folder and compiler command."""
    groups = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        command = tuple(word for word in words[: words.index("-o")] if word not in ONLY_FOR_GCC)
        file = Path(entry["file"])
        sources = [file]
        if file.is_relative_to(build):  # A unit of the build's own joining.
            sources = [Path(line.split('"')[1]) for line in file.read_text().splitlines() if line.startswith("#incl")]
        for source in sources:
            if not source.is_relative_to(ROOT / ".venv"):
                groups[source.parent, command].append(source)
    return groups


def fingerprint(unit: Path, command: tuple[str, ...], tidy_command: list[str]) -> str:
    """Changes with the flags, the checks, and any file that the unit includes."""
    rule = subprocess.run([*command, "-M", "-MT", "_", unit], stdout=subprocess.PIPE, text=True, check=True).stdout
    digest = hashlib.sha256(repr(tidy_command).encode())
    for file in (ROOT / ".clang-tidy", *map(Path, shlex.split(rule.replace("\\\n", " "))[1:])):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def main(clang_tidy: str, build: Path, jobs: int) -> int:
    folder = build / "tidy"
    folder.mkdir(exist_ok=True)

    def passes(command: tuple[str, ...], sources: list[Path]) -> bool:
        # The analyzer looks into included sources only from a file with this word in its name.
        unit = folder / f"UnifiedSource-{sources[0].parent.name}-{sources[0].name}"
        unit.write_text("".join(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in sources))
        tidy = [clang_tidy, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit)]
        if sources[0].parent == ROOT / "test/unit":
            tidy.append(f"--checks={NOT_FOR_CATCH2}")
        tidy += ["--", *command[1:]]
        stamp = folder / fingerprint(unit, command, tidy)
        if not stamp.exists():
            result = subprocess.run(tidy, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                print(result.stdout + result.stderr, flush=True)
                return False
            stamp.touch()
        return True

    groups = sorted(group_sources(build).items(), key=lambda group: -len(group[1]))
    # A program for the kernel has no entry, as its compiler is not the build's.
    groups += [((file.parent, FOR_BPF), [file]) for file in ROOT.glob("modules/*/*.bpf.c")]
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda group: passes(group[0][1], group[1]), groups))
    print(f"clang-tidy: {sum(len(files) for _, files in groups)} files; {results.count(False)} units have findings")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])))
