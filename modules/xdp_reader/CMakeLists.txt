set(filter ${DAQLING_PREFIX}/share/daqling/filter.bpf.o)
list(TRANSFORM bpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE bpf_includes)
add_custom_command(OUTPUT ${filter} DEPENDS filter.bpf.c
                   COMMAND ${DAQLING_CLANG} -target bpf -O2 -g -Wall -Wextra $<$<BOOL:${DAQLING_WARNINGS_AS_ERRORS}>:-Werror>
                           ${bpf_includes} -I/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
                           -c ${CMAKE_CURRENT_SOURCE_DIR}/filter.bpf.c -o ${filter}
                   COMMAND_EXPAND_LISTS)
install(FILES ${filter} DESTINATION share/daqling)

add_library(xdp_device STATIC xdp_device.cpp xdp_filter.cpp xdp_socket.cpp ${filter})
target_link_libraries(xdp_device PUBLIC packet_path PkgConfig::xdp PkgConfig::bpf)
daqling_add_module(xdp_reader SOURCES xdp_reader.cpp LIBRARIES xdp_device)
