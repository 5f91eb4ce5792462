# The target `tests` builds the C++ tests and the plug-ins that the system tests use. `all` leaves them out.
find_package(Catch2 2 REQUIRED)
include(Catch)

add_custom_target(tests)

file(GLOB plugins CONFIGURE_DEPENDS plugins/*.cpp)
foreach(source IN LISTS plugins)
    cmake_path(GET source STEM type)
    daqling_add_module(${type} SOURCES ${source} DIRECTORY ${PROJECT_BINARY_DIR}/test/plugins)
    set_target_properties(${type}_module PROPERTIES EXCLUDE_FROM_ALL ON)
    target_compile_options(${type}_module PRIVATE -O0)
    add_dependencies(tests ${type}_module)
endforeach()

if(HAVE_DPDK)
    add_library(mock_card MODULE EXCLUDE_FROM_ALL mock_card/mock_card.cpp)
    target_link_libraries(mock_card PRIVATE PkgConfig::dpdk ${CMAKE_DL_LIBS})
    target_compile_options(mock_card PRIVATE -O0)
    set_target_properties(mock_card PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                               CXX_VISIBILITY_PRESET default)
    add_dependencies(tests mock_card)
endif()

# The tests build these as a user does. A target that is never built makes them known to clang-tidy.
add_library(outside_sources OBJECT EXCLUDE_FROM_ALL application/application.cpp ../templates/cpp/modules/pulser.cpp
            ../templates/cpp/modules/threshold.cpp ../templates/cpp/tests/threshold_test.cpp)
target_link_libraries(outside_sources PRIVATE daqling::core)
set_source_files_properties(../templates/cpp/modules/pulser.cpp PROPERTIES COMPILE_DEFINITIONS A_UNIT_OF_ITS_OWN)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
if(DAQLING_SANITIZE STREQUAL "thread")
    # A test with one thread can have no race.
    foreach(source IN LISTS sources)
        file(STRINGS ${source} signs REGEX "thread|Controller|System|workers|recorder|CATCH_CONFIG_MAIN")
        if(NOT signs)
            list(REMOVE_ITEM sources ${source})
        endif()
    endforeach()
endif()
add_executable(unit_tests EXCLUDE_FROM_ALL ${sources})
target_link_libraries(unit_tests PRIVATE daqling::core histogram_table hit_finder packet_path wib_frames Catch2::Catch2
                                         switch_fabric PkgConfig::zeromq)
# Optimizing Catch2's macros takes longer than running them.
target_compile_options(unit_tests PRIVATE -O0)
target_compile_definitions(unit_tests PRIVATE TEST_PLUGINS="${PROJECT_BINARY_DIR}/test/plugins")
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                            UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
set_source_files_properties(unit/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(tests unit_tests)
catch_discover_tests(unit_tests)

add_subdirectory(fuzz)
