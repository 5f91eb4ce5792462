# Shared, because DPDK starts once in a process, however many of its plug-ins are there.
add_library(daqling_dpdk SHARED dpdk_port.cpp environment.cpp steering.cpp)
target_link_libraries(daqling_dpdk PUBLIC packet_path PkgConfig::dpdk)
target_link_options(daqling_dpdk PUBLIC LINKER:--as-needed)
install(TARGETS daqling_dpdk LIBRARY DESTINATION lib)

add_module_of_folder(dpdk_reader daqling_dpdk)
add_module_of_folder(dpdk_sender daqling_dpdk)
add_module_of_folder(lossless_switch daqling_dpdk switch_fabric)
