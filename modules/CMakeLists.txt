# Libraries: code that several modules share, and the logic of a module that tests and benchmarks use without it.
add_library(wibeth_frames STATIC wibeth_frames/synthesizer.cpp)
target_link_libraries(wibeth_frames PUBLIC daqling::core)

add_library(hit_finder STATIC tpg/frame_filter.cpp tpg/hit_finder.cpp)
target_link_libraries(hit_finder PUBLIC daqling::core PkgConfig::highway)

file(GLOB sources CONFIGURE_DEPENDS packet_path/*.cpp)
add_library(packet_path STATIC ${sources})
target_link_libraries(packet_path PUBLIC daqling::core)

add_library(trigger_window STATIC trigger_window/decision_gate.cpp)
target_link_libraries(trigger_window PUBLIC daqling::core)

daqling_add_module(checker SOURCES checker/checker.cpp)
daqling_add_module(emulator SOURCES emulator/emulator.cpp emulator/fault_schedule.cpp emulator/faults.cpp
                                    emulator/faulty_source.cpp LIBRARIES wibeth_frames)
file(GLOB sources CONFIGURE_DEPENDS event_builder/*.cpp)
daqling_add_module(event_builder SOURCES ${sources})
target_compile_options(event_builder_module PRIVATE $<$<CONFIG:Release>:-O3>)
set_target_properties(event_builder_module PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)  # Its hot path spans files.
daqling_add_module(external_trigger SOURCES external_trigger/external_trigger.cpp LIBRARIES trigger_window)
daqling_add_module(file_reader SOURCES file_reader/file_reader.cpp file_reader/packet_file.cpp
                                       file_reader/recorded_stream.cpp file_reader/run_player.cpp
                                       file_reader/source_queues.cpp file_reader/survey.cpp)
daqling_add_module(latency_buffer SOURCES latency_buffer/latency_buffer.cpp latency_buffer/coverage.cpp
                                          latency_buffer/held_fragments.cpp latency_buffer/held_hits.cpp
                                          latency_buffer/held_stream.cpp latency_buffer/time_index.cpp)
daqling_add_module(multiplicity_trigger SOURCES multiplicity_trigger/multiplicity_trigger.cpp LIBRARIES trigger_window)
daqling_add_module(pcap_reader SOURCES pcap_reader/pcap_reader.cpp LIBRARIES packet_path PkgConfig::pcap)
daqling_add_module(periodic_trigger SOURCES periodic_trigger/periodic_trigger.cpp LIBRARIES trigger_window)
daqling_add_module(prescaler SOURCES prescaler/prescaler.cpp LIBRARIES trigger_window)
file(GLOB sources CONFIGURE_DEPENDS recorder/*.cpp)
daqling_add_module(recorder SOURCES ${sources})
daqling_add_module(software_trigger SOURCES software_trigger/software_trigger.cpp LIBRARIES trigger_window)
daqling_add_module(tcp_reader SOURCES tcp_reader/tcp_reader.cpp tcp_reader/connection.cpp tcp_reader/packet_cutter.cpp
                                      tcp_reader/tcp_ports.cpp LIBRARIES packet_path)
daqling_add_module(tpg SOURCES tpg/tpg.cpp LIBRARIES hit_finder)
daqling_add_module(trigger_merger SOURCES trigger_merger/trigger_merger.cpp LIBRARIES trigger_window)
daqling_add_module(udp_reader SOURCES udp_reader/udp_reader.cpp udp_reader/udp_port.cpp udp_reader/udp_receiver.cpp
                   LIBRARIES packet_path)
daqling_add_module(udp_sender SOURCES udp_sender/udp_sender.cpp LIBRARIES packet_path)

if(HAVE_DPDK)
    add_subdirectory(dpdk_port)
endif()
if(HAVE_XDP)
    add_subdirectory(xdp_reader)
endif()
