"""The editor changes what it is asked to, and nothing else."""

import json
import random

import pytest

from daqling import _core
from daqling.web import json_text, topology_file
from daqling.web.draft import Draft

TEXT = """// Détecteur
{
  "modules": {
    "gen": {"type": "emulator", /* "rate": 1, */ "settings": {"count": 1e3, "seed": 2}},  # the source
    "disk": {
      "type": "recorder",  // "not": {a key
      "inputs": [
        "gen",  // all of it
      ]  // the last
    },
  },
}
"""
COMMENTS = ("// Détecteur", '/* "rate": 1, */', "# the source", '// "not": {a key', "// all of it", "// the last")


def planned(path, text):
    path.write_text(text)
    return json.loads(_core.Plan(path, []).describe())["modules"]


def test_an_edit_changes_only_its_value(tmp_path):
    draft = Draft(tmp_path / "lab.json", TEXT)
    seed = ["modules", "gen", "settings", "seed"]
    assert draft.put(seed, "7") == TEXT.replace('"seed": 2', '"seed": 7')
    assert draft.remove(seed) == TEXT.replace(', "seed": 2', "")
    added = draft.put(["modules", "disk", "settings", "mode"], '"on_command"')
    assert added == TEXT.replace("]  // the last", '],  // the last\n      "settings": {"mode": "on_command"}')


@pytest.mark.parametrize("seed", range(5))
def test_any_edits_give_the_right_values_and_keep_every_comment(tmp_path, seed):
    chance, text = random.Random(seed), TEXT
    expected = json_text.parse(text).value
    for _ in range(200):
        keys, parent = [], expected
        while (inner := [key for key in parent if isinstance(parent[key], dict)]) and chance.random() < 0.8:
            keys.append(chance.choice(inner))
            parent = parent[keys[-1]]
        key = chance.choice([*(parent if keys else ()), "a", 'b"/#'])
        if chance.random() < 0.4:
            text = Draft(tmp_path, text).remove([*keys, key])
            parent.pop(key, None)
        else:
            parent[key] = chance.choice([1, "// no comment", {}, {"x": [1, 2]}, None])
            text = Draft(tmp_path, text).put([*keys, key], json.dumps(parent[key]))
        assert json_text.parse(text).value == expected
        assert all(text.count(comment) == 1 for comment in COMMENTS)


@pytest.mark.parametrize(
    "modules",
    [
        {"$ref": "shared/all.json"},
        {"gen": {"$ref": "shared/all.json#/gen"}},
        {"gen": {"$ref": "#/$defs/gen"}},
        {"gen": {"type": "emulator", "settings": {"$ref": "shared/settings.json"}}},
    ],
)
def test_an_edit_overrides_what_a_reference_brings_and_keeps_the_rest(tmp_path, modules):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/settings.json").write_text('{"count": 5, "seed": 2}')
    (tmp_path / "shared/all.json").write_text('{"gen": {"type": "emulator", "settings": {"$ref": "settings.json"}}}')
    path, seed = tmp_path / "lab.json", ["modules", "gen", "settings", "seed"]
    text = json.dumps({"$defs": {"gen": {"$ref": "shared/all.json#/gen"}}, "modules": modules})
    before = planned(path, text)["gen"]["settings"]
    draft = Draft(path, text)
    assert (draft.keys(["modules"]), draft.value(seed), draft.find(seed).is_included) == (["gen"], 2, True)
    edited = draft.put(seed, "7")
    assert planned(path, edited)["gen"]["settings"] == before | {"seed": 7}
    assert planned(path, Draft(path, edited).remove(seed))["gen"]["settings"] == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_keeps_its_encoding_line_ends_and_mode_and_a_link_stays_one(tmp_path, encoding):
    real, link = tmp_path / "real.json", tmp_path / "lab.json"
    real.write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    real.chmod(0o640)
    link.symlink_to(real)
    contents = topology_file.read(link)
    assert contents.text == TEXT
    topology_file.save(link, TEXT.replace("1e3", "2e3"), contents.version)
    assert real.read_bytes() == TEXT.replace("1e3", "2e3").replace("\n", "\r\n").encode(encoding)
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert set(tmp_path.iterdir()) == {real, link}
