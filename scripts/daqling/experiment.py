"""An experiment's own folder: writing one, building its modules and running its tests."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from daqling import _core

_PLACEHOLDER = "my_experiment"
_GIGABYTE = 1 << 30


def write(folder: Path, *, in_python: bool) -> Path:
    """Returns its topology."""
    name = folder.resolve().name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        raise _core.TopologyError(
            f'"{name}" cannot name an experiment. Use up to 64 letters, digits, "_" and "-", and begin with a letter.'
        )
    if folder.exists() and (not folder.is_dir() or any(each.name != ".git" for each in folder.iterdir())):
        raise _core.TopologyError(f"{folder} exists, and is no empty folder. Nothing was written.")
    templates = _core.installation_prefix() / "share/daqling/templates"
    for part in (templates / "common", templates / ("python" if in_python else "cpp")):
        for file in (each for each in part.rglob("*") if each.is_file() and each.suffix != ".pyc"):
            path = str(file.relative_to(part)).replace(_PLACEHOLDER, name)
            target = folder / (".gitignore" if path == "gitignore" else path)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(file.read_text().replace(_PLACEHOLDER, name))
    return folder / f"{name}.json"


def has_cpp(folder: Path) -> bool:
    return (folder / "CMakeLists.txt").is_file()


def _require_tools() -> None:
    choices = {
        "cmake": ["cmake"],
        "g++": [*os.environ.get("CXX", "").split()[:1], "c++", "g++", "clang++"],
        "ninja-build": ["ninja", "make"],
    }
    if missing := [package for package, programs in choices.items() if not any(map(shutil.which, programs))]:
        raise _core.Error(f"Some tools are missing. On Debian, run as root: apt-get install {' '.join(missing)}")


def _was_moved(folder: Path) -> bool:
    cache = folder / "build/CMakeCache.txt"
    return cache.exists() and b"CMAKE_HOME_DIRECTORY:INTERNAL=%s\n" % bytes(folder) not in cache.read_bytes()


def build(folder: Path) -> bool:
    """Into `build`, against this very installation. The tools print for themselves."""
    _require_tools()
    folder = folder.resolve()
    package = _core.installation_prefix() / "lib/cmake/daqling_core"
    configure = ["cmake", "-S", str(folder), "-B", str(folder / "build"), f"-Ddaqling_core_DIR={package}"]
    if _was_moved(folder) or not (folder / "build/CMakeCache.txt").exists():
        configure += ["--fresh", "-DCMAKE_BUILD_TYPE=Release", *(["-GNinja"] if shutil.which("ninja") else [])]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    compilers = max(1, min(len(os.sched_getaffinity(0)), memory // _GIGABYTE))
    return _succeeds([*configure, "--log-level=WARNING"], folder) and _succeeds(
        ["cmake", "--build", "build", "--parallel", str(compilers)], folder
    )


def run_tests(folder: Path) -> bool:
    commands = []
    if has_cpp(folder) and any(folder.glob("tests/*.cpp")):
        commands.append(["ctest", "--test-dir", "build", "--output-on-failure"])
    if any(folder.glob("tests/test*.py")):
        commands.append([sys.executable, "-m", "unittest", "discover", "--start-directory", "tests"])
    if not commands:
        raise _core.TopologyError(f"{folder.resolve()} has no tests/*.cpp and no tests/test*.py.")
    failed = [command for command in commands if not _succeeds(command, folder)]
    return not failed


def _succeeds(command: list[str], folder: Path) -> bool:
    return subprocess.run(command, cwd=folder, check=False).returncode == 0
