# find_package(daqling_core) gives the target daqling::core and the function daqling_add_module().
# Every path is found from this file's own, so the package can be moved.

find_package(Threads QUIET)
find_package(fmt QUIET)
if(NOT fmt_FOUND OR NOT Threads_FOUND)
    set(daqling_core_FOUND FALSE)
    set(daqling_core_NOT_FOUND_MESSAGE "It needs the fmt library. As root, run: apt-get install libfmt-dev")
    return()
endif()

if(NOT TARGET daqling::core)
    get_filename_component(daqling_core_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
    add_library(daqling::core SHARED IMPORTED)
    set_target_properties(daqling::core PROPERTIES
        IMPORTED_LOCATION "${daqling_core_PREFIX}/lib/libdaqling_core.so"
        INTERFACE_INCLUDE_DIRECTORIES "${daqling_core_PREFIX}/include"
        INTERFACE_COMPILE_FEATURES cxx_std_20
        INTERFACE_LINK_LIBRARIES "fmt::fmt;Threads::Threads")
endif()
include("${CMAKE_CURRENT_LIST_DIR}/daqling_add_module.cmake")
