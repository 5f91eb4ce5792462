"""Topologies of the size of whole experiments."""


def streams_of(plane):
    links = ((wib, link) for wib in range(5) for link in range(2))
    return [100_000 * plane + 1000 * wib + 64 * link + stream for wib, link in links for stream in range(4)]


def write_channel_map(path, planes):
    with path.open("w") as file:
        for offline in range(planes * 2560):
            crate, wib, link, channel = 1 + offline // 2560, 1 + offline // 512 % 5, offline // 256 % 2, offline % 256
            file.write(f"{offline}\t{crate}\tAPA_P02SU\t{wib}\t{link}\t1\t52\t{offline % 3}\t9\t1\t1\t4\t{channel}\n")


def dune(planes=150, builders=32, **tpg):
    """A host for each anode plane of 40 streams, one trigger, and a farm that builds and records."""
    farm = [f"farm{index}" for index in range(builders)]
    modules = {}
    for plane in range(1, planes + 1):
        host = {"host": f"apa{(plane + 1) // 2}"}
        reader = {"port": 6000 + plane, "format": "wibeth", "sources": streams_of(plane)}
        modules[f"wib{plane}"] = {"type": "udp_reader", "settings": reader, **host}
        modules[f"tpg{plane}"] = {"type": "tpg", "inputs": [f"wib{plane}"], "settings": tpg, **host}
        modules[f"buffer{plane}"] = {"type": "latency_buffer", "inputs": [f"wib{plane}", "trigger"], **host}
    finders, buffers = ([name for name in modules if name.startswith(kind)] for kind in ("tpg", "buffer"))
    modules["trigger"] = {"type": "multiplicity_trigger", "inputs": finders, "host": farm[0]}
    modules["builder"] = {"type": "event_builder", "inputs": [*buffers, "trigger"], "replicas": builders, "host": farm}
    modules["disk"] = {"type": "recorder", "inputs": ["builder"], "replicas": builders, "host": farm}
    return _with_hosts(modules, [*farm, *(f"apa{index + 1}" for index in range((planes + 1) // 2))])


def lhcb(nodes=170):
    """Each host reads three boards, and builds its share of the events from those of all hosts."""
    hosts = [f"node{index}" for index in range(nodes)]
    reader = {"port": 6000, "format": "counter", "sources": 3}
    modules = {
        f"boards{index}": {"type": "udp_reader", "host": host, "settings": {**reader, "source_offset": 3 * index}}
        for index, host in enumerate(hosts)
    }
    modules["builder"] = {"type": "event_builder", "inputs": list(modules), "replicas": nodes, "host": hosts}
    modules["disk"] = {"type": "recorder", "inputs": ["builder"], "replicas": nodes, "host": hosts}
    return _with_hosts(modules, hosts)


def _with_hosts(modules, names):
    hosts = {name: {"address": f"127.0.{1 + index // 250}.{1 + index % 250}"} for index, name in enumerate(names)}
    return {"hosts": hosts, "modules": modules}
