add_executable(daq-bench builder_bench.cpp main.cpp reception.cpp recorder_bench.cpp ring_bench.cpp tpg_bench.cpp
                         tpg_rig.cpp udp_bench.cpp)
target_link_libraries(daq-bench PRIVATE daqling::core hit_finder packet_path wib_frames Boost::headers
                                        PkgConfig::zeromq)
target_sources(daq-bench PRIVATE histogram_bench.cpp link_bench.cpp)
target_link_libraries(daq-bench PRIVATE histogram_table)
install(TARGETS daq-bench RUNTIME DESTINATION bin)

if(HAVE_DPDK)
    # In a library, which keeps DPDK's flags from the rest.
    add_library(dpdk_bench STATIC dpdk_bench.cpp)
    target_link_libraries(dpdk_bench PRIVATE daqling_dpdk)
    target_link_libraries(daq-bench PRIVATE dpdk_bench)
    target_compile_definitions(daq-bench PRIVATE HAVE_DPDK)
endif()
if(HAVE_XDP)
    target_sources(daq-bench PRIVATE xdp_bench.cpp)
    target_link_libraries(daq-bench PRIVATE xdp_device)
    target_compile_definitions(daq-bench PRIVATE HAVE_XDP)
endif()
