# daqling_add_module(TYPE SOURCES file... [LIBRARIES target...] [DIRECTORY folder])
#
# Builds the plug-in TYPE.so as the target TYPE_module. Without DIRECTORY it goes among the framework's own modules.
function(daqling_add_module type)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "DIRECTORY" "SOURCES;LIBRARIES")
    add_library(${type}_module MODULE ${arg_SOURCES})
    target_link_libraries(${type}_module PRIVATE daqling::core ${arg_LIBRARIES})
    if(NOT arg_DIRECTORY)
        set(arg_DIRECTORY ${DAQLING_PREFIX}/lib/daqling)
        install(TARGETS ${type}_module LIBRARY DESTINATION lib/daqling)
    endif()
    set_target_properties(${type}_module PROPERTIES PREFIX "" OUTPUT_NAME ${type}
                                                    LIBRARY_OUTPUT_DIRECTORY ${arg_DIRECTORY})
endfunction()
