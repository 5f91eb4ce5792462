# Shared, because DPDK starts once in a process, however many of its plug-ins are there.
add_library(daqling_dpdk SHARED dpdk_port.cpp environment.cpp)
target_link_libraries(daqling_dpdk PUBLIC packet_path PkgConfig::dpdk)
target_link_options(daqling_dpdk PUBLIC LINKER:--as-needed)
install(TARGETS daqling_dpdk LIBRARY DESTINATION lib)

daqling_add_module(dpdk_reader SOURCES ../dpdk_reader/dpdk_reader.cpp ../dpdk_reader/dpdk_device.cpp
                                       ../dpdk_reader/steering.cpp LIBRARIES daqling_dpdk)
daqling_add_module(dpdk_sender SOURCES ../dpdk_sender/dpdk_sender.cpp LIBRARIES daqling_dpdk)
