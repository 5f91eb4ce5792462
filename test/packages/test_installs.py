"""What a user gets outside the checkout: from pip, and from `cmake --install`."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import daqling
from harness import ROOT

PATIENCE = 1800


def call(*command, cwd, status=0, **environment):
    unwanted = ("DAQLING_", "PYTHONPATH", "VIRTUAL_ENV")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == status, result.stdout[-8000:]
    return result.stdout


def steps_of_the_tutorial():
    """A shell script of its commands, in which a block that a line ending in "`FILE`:" introduces is written there."""
    blocks = re.findall(
        r"(?:`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", (ROOT / "docs/own-modules.md").read_text(), re.S | re.M
    )
    return "".join(
        text if language == "sh" else f"cat > {file} <<'END'\n{text}END\n" for file, language, text in blocks
    )


@pytest.fixture
def source(tmp_path):
    """A repository with the files of this checkout, as they are now."""
    copy = tmp_path / "source"
    for name in call("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    call("git", "init", "-q", cwd=copy)
    call("git", "add", ".", cwd=copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    call("git", *identity, "commit", "-qm", "All", cwd=copy)
    return copy


@pytest.fixture
def pip(tmp_path):
    """That of a clean environment. It builds with the flags and relative paths that the compiler's cache knows."""
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    options = [
        "--config-settings=build-dir=build/release",
        "--config-settings=cmake.define.DAQLING_WARNINGS_AS_ERRORS=ON",
    ]
    places = {"TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path), "CMAKE_BUILD_PARALLEL_LEVEL": "2"}
    return lambda *words: call(tmp_path / "env/bin/pip", *words, *options, cwd=tmp_path, CXX="c++", **places)


def check_the_demo(daq, folder):
    assert "It is clean." in call(daq, "run", "demo", "--set", "wib.count=20000", cwd=folder)
    assert next(daqling.open(folder / "runs/run000001").events()).complete
    assert str(ROOT) not in call(daq, "samples", cwd=folder)


def test_a_wheel_without_the_optional_parts_runs_the_demo_and_the_tutorial(tmp_path, source, pip):
    without = [f"--config-settings=cmake.define.DAQLING_{part}=OFF" for part in ("DPDK", "XDP")]
    pip("wheel", "--no-deps", source, *without)
    shutil.rmtree(source)
    pip("install", "--no-compile", *tmp_path.glob("daqling_core-*.whl"))
    daq = tmp_path / "env/bin/daq"
    check_the_demo(daq, tmp_path)
    assert "apt-get install libdpdk-dev" in call(daq, "modules", "dpdk_reader", cwd=tmp_path, status=2)
    assert "libxdp-dev" in call(daq, "modules", "xdp_reader", cwd=tmp_path, status=2)

    script = "trap 'daq down --name tutorial' ERR\n" + steps_of_the_tutorial()
    output = call("bash", "-ec", script, cwd=tmp_path, PATH=f"{daq.parent}:{os.environ['PATH']}")
    assert output.count("All tests have passed.") == 2
    assert "The level is 800." in output
    for folder in ("lab", "quick"):
        run = daqling.open(tmp_path / folder / "runs/run000002")
        assert run.report["status"] == "clean"
        assert [int.from_bytes(record.payload, "little") for record in run.records()] == [
            2 * amplitude for amplitude in (n * 379 % 1000 for n in range(1000)) if amplitude >= 500
        ]


def test_an_install_from_a_git_url_runs_the_demo_and_builds_a_module(tmp_path, source, pip):
    pip("install", "--no-compile", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    daq = tmp_path / "env/bin/daq"
    check_the_demo(daq, tmp_path)
    assert "device" in call(daq, "modules", "dpdk_reader", cwd=tmp_path)
    call(daq, "new", "my lab/test-beam", cwd=tmp_path)
    shutil.rmtree(tmp_path / "my lab/test-beam/tests")
    call(daq, "build", "my lab/test-beam", cwd=tmp_path)
    assert "It is clean." in call(daq, "run", "my lab/test-beam/test-beam.json", cwd=tmp_path)


def test_an_application_and_a_plug_in_build_against_an_installation_that_was_moved(tmp_path):
    call("cmake", "--install", ROOT / "build/release", "--prefix", tmp_path / "first", cwd=tmp_path)
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    assert not [file for file in prefix.rglob("*") if file.is_symlink()]
    folder = shutil.copytree(ROOT / "test/application", tmp_path / "application")
    shutil.copy(ROOT / "test/plugins/thinner.cpp", folder)
    call("cmake", "-B", "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=folder)
    assert str(ROOT) + "/" not in (folder / "build/build.ninja").read_text()
    call("cmake", "--build", "build", cwd=folder)
    assert call("build/application", cwd=folder, PATH="") == "clean: 1000 events, 200 tallied\n"
    assert len(list(daqling.open(folder / "runs/run000001").events())) == 1000
    for library in [*prefix.rglob("*.so"), *prefix.glob("bin/*")]:
        assert not re.search(f"not found|{re.escape(str(ROOT))}/", call("ldd", library, cwd=folder)), library


def test_missing_build_dependencies_are_named_in_one_line(tmp_path):
    hidden = ["-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_spdlog=ON"]
    output = call("cmake", "-S", ROOT, "-B", "build", "-GNinja", *hidden, cwd=tmp_path, status=1)
    assert "apt-get install libcli11-dev libspdlog-dev\n" in output
