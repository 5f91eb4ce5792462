# The image for pods: see docs/kubernetes.md. For those readers, add --build-arg DAQLING_WITH="dpdk xdp".
ARG BASE=debian:12-slim

FROM ${BASE} AS build
ARG DAQLING_WITH=""
COPY scripts/lib/setup.sh /source/scripts/lib/
RUN bash -ec 'root=/source; source /source/scripts/lib/setup.sh; install_for_build'
COPY . /source
RUN python3 -m venv /opt/daqling && /opt/daqling/bin/pip install --no-cache-dir /source
RUN /source/scripts/lib/runtime_packages.sh /opt/daqling/lib/python3*/site-packages/daqling >/opt/daqling/packages

FROM ${BASE}
COPY --from=build /opt/daqling /opt/daqling
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs --arg-file /opt/daqling/packages apt-get install -y --no-install-recommends \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/daqling/bin:$PATH
USER 1000:1000
RUN daq check demo
CMD ["daq", "--help"]
