cmake_minimum_required(VERSION 3.25)
project(daqling_core VERSION 0.1.0 LANGUAGES NONE)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")

option(DAQLING_PYTHON "Build the Python bindings" OFF)
option(DAQLING_BENCH "Build the program behind `daq bench`" ON)
option(DAQLING_TESTS "Build the tests" OFF)
option(DAQLING_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
set(DAQLING_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")

include(cmake/dependencies.cmake)
include(cmake/build_settings.cmake)
include(cmake/optional_parts.cmake)
include(cmake/daqling_add_module.cmake)

add_subdirectory(daqling_core)
add_subdirectory(modules)

include(cmake/package.cmake)

if(DAQLING_PYTHON)
    add_subdirectory(scripts/bindings)
endif()
if(DAQLING_BENCH)
    add_subdirectory(test/bench)
endif()
if(DAQLING_TESTS)
    enable_testing()
    add_subdirectory(test)
endif()
