// Runs in the kernel for each frame of the interface. UDP to the detector's ports goes to the socket of its queue, and
// all else on to the kernel.
//
// It reads frames through a helper only: computing with pointers into them would need CAP_PERFMON.

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>

// These need the kernel's types first.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { most_tags = 3, most_extensions = 4, most_queues = 1024 };

/// What the fragments of one datagram have in common.
struct datagram {
    __u32 addresses[8];
    __u32 id;
};

struct packet {
    struct datagram datagram;
    __u32 udp_at;
    __u32 offset;
    __u32 more_fragments;
};

struct {
    __uint(type, BPF_MAP_TYPE_XSKMAP);
    __uint(max_entries, most_queues);
    __type(key, __u32);
    __type(value, __u32);
} sockets SEC(".maps");

/// Not 0 for the detector's.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1 << 16);
    __type(key, __u32);
    __type(value, __u32);
} ports SEC(".maps");

/// The datagrams whose first fragment, which alone has the port, was the detector's.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1 << 14);
    __type(key, struct datagram);
    __type(value, __u32);
} begun SEC(".maps");

/// One count: the detector's frames on queues that have no socket.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} unserved SEC(".maps");

static __always_inline int parse_v4(struct xdp_md* frame, __u32 at, struct packet* packet) {
    struct {
        __u8 version_and_words, service;
        __be16 length, id, fragment;
        __u8 time_to_live, protocol;
        __be16 checksum;
        __be32 from, to;
    } header = {0};
    if (bpf_xdp_load_bytes(frame, at, &header, sizeof header) != 0 || header.protocol != IPPROTO_UDP) {
        return 0;
    }
    packet->datagram.addresses[0] = header.from;
    packet->datagram.addresses[1] = header.to;
    packet->datagram.id = header.id;
    packet->udp_at = at + 4 * (header.version_and_words & 0xF);
    packet->offset = bpf_ntohs(header.fragment) & 0x1FFF;
    packet->more_fragments = bpf_ntohs(header.fragment) & 0x2000;
    return 1;
}

static __always_inline int parse_v6(struct xdp_md* frame, __u32 at, struct packet* packet) {
    __u8 next = 0;
    if (bpf_xdp_load_bytes(frame, at + 6, &next, sizeof next) != 0 ||
        bpf_xdp_load_bytes(frame, at + 8, packet->datagram.addresses, sizeof packet->datagram.addresses) != 0) {
        return 0;
    }
    packet->udp_at = at + 40;
    for (int count = 0; count < most_extensions && next != IPPROTO_UDP; ++count) {
        struct {
            __u8 next, length;
            __be16 fragment;
            __be32 id;
        } extension = {0};
        if (bpf_xdp_load_bytes(frame, packet->udp_at, &extension, sizeof extension) != 0) {
            return 0;
        }
        if (next == IPPROTO_FRAGMENT) {
            packet->datagram.id = extension.id;
            packet->offset = bpf_ntohs(extension.fragment) & 0xFFF8;
            packet->more_fragments = bpf_ntohs(extension.fragment) & 1;
            packet->udp_at += sizeof extension;
            return extension.next == IPPROTO_UDP;
        }
        if (next != IPPROTO_HOPOPTS && next != IPPROTO_ROUTING && next != IPPROTO_DSTOPTS) {
            return 0;
        }
        next = extension.next;
        packet->udp_at += 8 * (extension.length + 1);
    }
    return next == IPPROTO_UDP;
}

/// Returns whether it is UDP.
static __always_inline int parse(struct xdp_md* frame, struct packet* packet) {
    __be16 type = 0;
    __u32 at = 2 * ETH_ALEN;
    for (int tags = 0; tags <= most_tags && bpf_xdp_load_bytes(frame, at, &type, sizeof type) == 0; ++tags, at += 4) {
        if (type == bpf_htons(ETH_P_IP)) {
            return parse_v4(frame, at + sizeof type, packet);
        }
        if (type == bpf_htons(ETH_P_IPV6)) {
            return parse_v6(frame, at + sizeof type, packet);
        }
        if (type != bpf_htons(ETH_P_8021Q) && type != bpf_htons(ETH_P_8021AD) && type != bpf_htons(ETH_P_QINQ1)) {
            break;
        }
    }
    return 0;
}

static __always_inline int is_ours(struct xdp_md* frame) {
    struct packet packet = {0};
    __be16 port = 0;
    if (!parse(frame, &packet)) {
        return 0;
    }
    if (packet.offset != 0) {
        return bpf_map_lookup_elem(&begun, &packet.datagram) != 0;
    }
    if (bpf_xdp_load_bytes(frame, packet.udp_at + 2, &port, sizeof port) != 0) {
        return 0;
    }
    const __u32 key = bpf_ntohs(port);
    const __u32* taken = bpf_map_lookup_elem(&ports, &key);
    const int ours = taken != 0 && *taken != 0;
    if (packet.more_fragments && ours) {
        bpf_map_update_elem(&begun, &packet.datagram, &key, BPF_ANY);
    } else if (packet.more_fragments) {
        bpf_map_delete_elem(&begun, &packet.datagram);  // The sender has used its id again.
    }
    return ours;
}

SEC("xdp.frags")
int daqling_filter(struct xdp_md* frame) {
    if (!is_ours(frame)) {
        return XDP_PASS;
    }
    if (bpf_redirect_map(&sockets, frame->rx_queue_index, 0) == XDP_REDIRECT) {
        return XDP_REDIRECT;
    }
    const __u32 key = 0;
    __u64* count = bpf_map_lookup_elem(&unserved, &key);
    if (count != 0) {
        __sync_fetch_and_add(count, 1);
    }
    return XDP_DROP;
}
