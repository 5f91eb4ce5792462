"""Each row of scenarios.md names tests that are there."""

import ast
import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
ROWS = re.findall(r"^\| (\d+) \|.*\| (.*) \|$", (FOLDER / "scenarios.md").read_text(), re.MULTILINE)


def test_the_table_has_all_28_scenarios():
    assert [int(number) for number, _ in ROWS] == list(range(1, 29))


@pytest.mark.parametrize("cell", [pytest.param(cell, id=number) for number, cell in ROWS])
def test_a_scenario_has_its_tests(cell):
    for entry in cell.split(", "):
        file, words = entry.strip("`").split(": ")
        tree = ast.parse((FOLDER / f"test_{file}.py").read_text())
        tests = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")]
        found = [test for test in tests if words in test.name]
        assert len(found) == 1, entry
        assert any(isinstance(node, ast.Assert) for node in ast.walk(found[0])), entry
