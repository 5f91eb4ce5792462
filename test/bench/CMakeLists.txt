add_executable(daq-bench main.cpp ring_bench.cpp tpg_bench.cpp)
target_link_libraries(daq-bench PRIVATE daqling::core hit_finder wibeth_frames Boost::headers PkgConfig::zeromq)
install(TARGETS daq-bench RUNTIME DESTINATION bin)
