# Libraries: code that several modules share, and the logic of a module that tests and benchmarks use without it.
add_library(wibeth_frames STATIC wibeth_frames/synthesizer.cpp)
target_link_libraries(wibeth_frames PUBLIC daqling::core)

add_library(hit_finder STATIC tpg/frame_filter.cpp tpg/hit_finder.cpp)
target_link_libraries(hit_finder PUBLIC daqling::core PkgConfig::highway)

file(GLOB sources CONFIGURE_DEPENDS packet_path/*.cpp)
add_library(packet_path STATIC ${sources})
target_link_libraries(packet_path PUBLIC daqling::core)

daqling_add_module(checker SOURCES checker/checker.cpp)
daqling_add_module(emulator SOURCES emulator/emulator.cpp emulator/fault_schedule.cpp emulator/faults.cpp
                                    emulator/faulty_source.cpp LIBRARIES wibeth_frames)
daqling_add_module(event_builder SOURCES event_builder/event_builder.cpp)
daqling_add_module(file_reader SOURCES file_reader/file_reader.cpp file_reader/packet_file.cpp
                                       file_reader/recorded_stream.cpp file_reader/run_player.cpp
                                       file_reader/source_queues.cpp file_reader/survey.cpp)
daqling_add_module(latency_buffer SOURCES latency_buffer/latency_buffer.cpp latency_buffer/coverage.cpp
                                          latency_buffer/held_stream.cpp)
daqling_add_module(multiplicity_trigger SOURCES multiplicity_trigger/multiplicity_trigger.cpp)
daqling_add_module(pcap_reader SOURCES pcap_reader/pcap_reader.cpp LIBRARIES packet_path PkgConfig::pcap)
daqling_add_module(periodic_trigger SOURCES periodic_trigger/periodic_trigger.cpp)
daqling_add_module(recorder SOURCES recorder/recorder.cpp recorder/stream_chunker.cpp)
daqling_add_module(tcp_reader SOURCES tcp_reader/tcp_reader.cpp tcp_reader/connection.cpp tcp_reader/packet_cutter.cpp
                                      tcp_reader/tcp_ports.cpp LIBRARIES packet_path)
daqling_add_module(tpg SOURCES tpg/tpg.cpp LIBRARIES hit_finder)
daqling_add_module(udp_reader SOURCES udp_reader/udp_reader.cpp udp_reader/udp_port.cpp udp_reader/udp_receiver.cpp
                   LIBRARIES packet_path)
daqling_add_module(udp_sender SOURCES udp_sender/udp_sender.cpp LIBRARIES packet_path)

if(HAVE_DPDK)
    add_subdirectory(dpdk_port)
endif()
if(HAVE_XDP)
    add_subdirectory(xdp_reader)
endif()
