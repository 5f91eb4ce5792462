"""Random topologies, at rates that cost next to nothing."""

HOSTS = {"a": "127.0.0.2", "b": "127.0.0.3", "c": "127.0.0.4"}
RATE = 500
COUNTER_TICKS = 10**9 // RATE
"""From one counter packet to the next."""
FRAME_TICKS = 2048


def draw_topology(dice, on_failure, *, needs_hosts):
    """Each stream that is recorded goes to one recorder, so that a run holds nothing twice."""
    modules, recorded = {}, []
    branches = dice.sample(["emulator", "udp", "tcp", "wib"], dice.choice([1, 1, 2]))
    for number, kind in enumerate(branches):
        branch = _Branch(dice, kind, [10 * number + each for each in range(dice.randint(1, 3))])
        if kind in ("emulator", "wib") and "tcp" not in branches and dice.random() < 0.2:
            branch.modules[kind]["settings"]["count"] = dice.randint(RATE // 2, 2 * RATE)
        modules |= branch.modules
        recorded += branch.recorded
    modules |= _recorders(dice, modules, recorded)
    for module in modules.values():
        if module["type"] != "recorder" and module["type"] != "udp_sender":
            is_live = module["type"].endswith("_reader")
            module["ring"] = "4MiB" if is_live else dice.choice([1, "256KiB", "1MiB"])
    count = dice.choice([1, 2, 2, 2, 3] if needs_hosts else [0] * 16 + [1, 2, 2, 3])
    used = _place(dice, modules, list(HOSTS)[:count], on_failure)
    if not used:
        return {"modules": modules}
    hosts = {name: {"address": HOSTS[name]} for name in used}
    return {"hosts": hosts, "network": {"queue": "1MiB", "encrypt": dice.random() < 0.5}, "modules": modules}


class _Branch:
    """A source, which is called as its kind, and what reads it."""

    def __init__(self, dice, kind, sources):
        self.modules, self.recorded = {}, []
        self._dice, self._kind, self._sources = dice, kind, sources
        self._add_source()
        uses = [self._record, self._prescale, self._build, self._cut_windows]
        for use in [self._find_hits] if kind == "wib" else dice.sample(uses, dice.choice([1, 1, 2])):
            use()
        if dice.random() < 0.3:
            monitor = self._add("monitor", "prescaler", [{"from": kind, "sampling": True}])
            self.modules[monitor] |= {"process": monitor, "on_failure": "continue"}

    def _add(self, role, kind, inputs=(), *, most_replicas=1, **settings):
        name = f"{self._kind}_{role}" if role else self._kind
        self.modules[name] = {"type": kind, "settings": settings} | ({"inputs": list(inputs)} if inputs else {})
        if most_replicas > 1 and self._dice.random() < 0.4:
            self.modules[name]["replicas"] = self._dice.randint(2, most_replicas)
        return name

    def _add_source(self):
        sending = {"sources": self._sources, "rate": RATE}
        size = self._dice.choice([32, 100, 1000])
        if self._kind == "wib":
            self._add("", "emulator", format="wibeth", tracks=2000, sources=self._sources, rate=RATE // 2)
        elif self._kind == "emulator":
            self._add("", "emulator", size=size, **sending)
        elif self._kind == "udp":
            board = self._add("board", "emulator", size=size, **sending)
            self._add("wire", "udp_sender", [board], port=7001)
            self._add("", "udp_reader", port=7001, format="counter", sources=self._sources)
        else:
            self._add("", "tcp_reader", port=7002, format="counter", sources=self._sources, max_size=1000)

    def _record(self):
        self.recorded.append(self._kind)

    def _prescale(self):
        replicas = len(self._sources)
        self.recorded.append(self._add("prescaler", "prescaler", [self._kind], most_replicas=replicas, factor=3))

    def _build(self):
        self.recorded.append(self._add("joiner", "event_builder", [self._kind], most_replicas=3, match="sequence"))

    def _cut_windows(self):
        settings = {"period": 10 * COUNTER_TICKS, "after": self._dice.choice([1, 4, 25]) * COUNTER_TICKS}
        self._answer(self._add("trigger", "periodic_trigger", [self._kind], **settings))

    def _find_hits(self):
        tpg = self._add("tpg", "tpg", [self._kind], most_replicas=len(self._sources))
        self.recorded.append(tpg)
        if self._dice.random() < 0.7:
            self._answer(self._add("trigger", "multiplicity_trigger", [tpg], min_hits=20, before=0, after=4096))
        if self._dice.random() < 0.5:
            settings = {"layout": "hits", "channels": 192, "channels_per_source": 64, "bins": 16}
            self.recorded.append(self._add("spectra", "histogram", [tpg], **settings))

    def _answer(self, trigger):
        buffer = self._add("buffer", "latency_buffer", [self._kind, trigger], most_replicas=len(self._sources))
        builder = self._add("builder", "event_builder", [buffer, trigger], most_replicas=2, match="decision")
        self.recorded.append(builder)


def _recorders(dice, modules, recorded):
    recorders = {}
    for name in recorded:
        recorder = recorders.setdefault(dice.choice(["disk", "disk", "store"]), {"type": "recorder", "inputs": []})
        recorder["inputs"].append(name)
    for recorder in recorders.values():
        recorder["settings"] = {"io": dice.choice(["direct", "plain"]), "min_free_space": "1MiB"}
        if dice.random() < 0.4:
            recorder["settings"] |= dice.choice([{"max_file_size": "200kB"}, {"max_file_duration": 0.3}])
        if all(modules[name]["type"] == "event_builder" for name in recorder["inputs"]) and dice.random() < 0.3:
            recorder["replicas"] = 2
    return recorders


def _place(dice, modules, hosts, on_failure):
    """Returns the hosts that got something."""
    shared = {}
    for module in modules.values():
        own = {"on_failure": dice.choice(on_failure)}
        if hosts:
            own["host"] = dice.choice(hosts)
        if "process" not in module and dice.random() < 0.3:
            module["process"] = dice.choice(["crate", "rack"])
            own = shared.setdefault(module["process"], own)
        module |= own | module
    return sorted({module["host"] for module in modules.values()}) if hosts else []
