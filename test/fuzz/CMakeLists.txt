file(GLOB sources CONFIGURE_DEPENDS *.cpp targets/*.cpp)
if(DAQLING_FUZZ)
    add_executable(fuzz EXCLUDE_FROM_ALL ${sources} ../../modules/tcp_reader/packet_cutter.cpp
                                         ../../modules/tpg/channel_map.cpp)
    target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
    add_dependencies(tests fuzz)
else()
    # It is never built, and makes them known to clang-tidy.
    add_library(fuzz OBJECT EXCLUDE_FROM_ALL ${sources})
endif()
target_link_libraries(fuzz PRIVATE daqling::core histogram_table packet_path switch_fabric wib_frames PkgConfig::zeromq)
target_compile_definitions(fuzz PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} UNITY_BUILD ON
                                      UNITY_BUILD_BATCH_SIZE 7)
