"""The topologies that come with the framework."""

from pathlib import Path

from daqling import _core


def samples() -> dict[str, Path]:
    return {file.stem: file for file in sorted((_core.installation_prefix() / "share/daqling").glob("*.json"))}


def topology_or_sample(path: Path) -> Path:
    """A sample's bare name stands for it, unless a file has that name."""
    return path if path.is_file() else samples().get(str(path), path)
