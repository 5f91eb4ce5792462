# daqling_add_module(TYPE SOURCES file... [LIBRARIES target...] [DIRECTORY folder])
#
# Builds the plug-in TYPE.so as the target TYPE_module. Without DIRECTORY it goes into `modules` in the build folder.
function(daqling_add_module type)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "DIRECTORY" "SOURCES;LIBRARIES")
    if(NOT arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "Call it so: daqling_add_module(${type} SOURCES file... [LIBRARIES target...])")
    endif()
    add_library(${type}_module MODULE ${arg_SOURCES})
    target_link_libraries(${type}_module PRIVATE daqling::core ${arg_LIBRARIES})
    if(NOT arg_DIRECTORY AND PROJECT_NAME STREQUAL daqling_core)
        set(arg_DIRECTORY ${DAQLING_PREFIX}/lib/daqling)
        install(TARGETS ${type}_module LIBRARY DESTINATION lib/daqling)
    elseif(NOT arg_DIRECTORY)
        set(arg_DIRECTORY ${CMAKE_BINARY_DIR}/modules)
        # A missing library is then found at the build, and not at the start of a run.
        target_link_options(${type}_module PRIVATE LINKER:--no-undefined)
    endif()
    set_target_properties(${type}_module PROPERTIES PREFIX "" OUTPUT_NAME ${type}
                                                    LIBRARY_OUTPUT_DIRECTORY ${arg_DIRECTORY})
endfunction()
