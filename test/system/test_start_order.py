import graphlib
import json
import random

from daqling import _core
from harness import emulator


def random_modules(dice):
    modules = {}
    for index in range(dice.randint(1, 5)):
        reader = {"type": "udp_reader", "settings": {"port": 6000 + index, "format": "counter"}}
        modules[f"source{index}"] = dice.choice([reader, emulator()])
    for index in range(dice.randint(0, 5)):
        modules[f"step{index}"] = {"type": "prescaler", "inputs": [dice.choice(list(modules))]}
    names = dice.sample(list(modules), len(modules))
    for index, name in enumerate(names):
        modules[name]["depends_on"] = [other for other in names[:index] if dice.random() < 0.15]
    return modules


def rules_of_the_graph(modules):
    """Pairs of a module and one that starts before it."""
    readers, others = (
        [name for name in modules if modules[name]["type"] == each] for each in ("udp_reader", "emulator")
    )
    consumers = [(producer, name) for name in modules for producer in modules[name].get("inputs", ())]
    return consumers + [(other, reader) for other in others for reader in readers]


def has_cycle(pairs):
    sorter = graphlib.TopologicalSorter()
    for pair in pairs:
        sorter.add(*pair)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return True
    return False


def test_depends_on_always_holds_and_the_graphs_own_order_unless_they_contradict(tmp_path):
    contradictions = 0
    for seed in range(300):
        modules = random_modules(random.Random(seed))
        (tmp_path / "lab.json").write_text(json.dumps({"modules": modules}))
        order = json.loads(_core.Plan(tmp_path / "lab.json", []).describe())["start_order"]
        assert sorted(name for group in order for name in group) == sorted(modules), seed
        turn = {name: index for index, group in enumerate(order) for name in group}
        asked = [(name, other) for name in modules for other in modules[name]["depends_on"]]
        both = asked + rules_of_the_graph(modules)
        contradictions += has_cycle(both)
        assert all(turn[first] < turn[later] for later, first in (asked if has_cycle(both) else both)), seed
    assert 30 < contradictions < 270
