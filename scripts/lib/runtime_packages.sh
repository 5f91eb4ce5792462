#!/usr/bin/env bash
# Prints the Debian packages that the installation in a folder needs in order to run.
set -euo pipefail

echo python3
# DPDK loads its drivers by itself, so nothing links them.
[[ ! -f $1/lib/daqling/dpdk_reader.so ]] || echo librte-meta-allpmds
find "$1" -type f \( -name '*.so*' -o -name 'daq-*' \) -exec readelf --dynamic {} + |
    sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | grep -v '^libdaqling' | sort -u |
    sed 's|^|*/x86_64-linux-gnu/|' | xargs --delimiter '\n' dpkg-query --search | cut -d: -f1 | sort -u
