# The readers that need large libraries. AUTO builds a part if its libraries are there; ON insists on them.
set(DAQLING_DPDK AUTO CACHE STRING "Build dpdk_reader, dpdk_sender and lossless_switch: ON, OFF or AUTO")
set(DAQLING_XDP AUTO CACHE STRING "Build xdp_reader: ON, OFF or AUTO")

if(DAQLING_DPDK)
    pkg_check_modules(dpdk IMPORTED_TARGET libdpdk>=22.11)
endif()
if(DAQLING_XDP)
    pkg_check_modules(xdp IMPORTED_TARGET libxdp>=1.3)
    pkg_check_modules(bpf IMPORTED_TARGET libbpf>=1.1)
    find_program(DAQLING_CLANG NAMES clang-19 clang)
endif()
# Without it, file_reader says what to install when it is given an HDF5 file.
pkg_check_modules(hdf5 IMPORTED_TARGET hdf5>=1.10.7)

# Sets HAVE_<part>. For each type of a part that is left out, a note in the plug-in's place tells users what to do.
function(daqling_optional_part part needs packages types)
    string(TOUPPER ${part} name)
    if(DAQLING_${name} AND ${ARGN})
        set(HAVE_${name} ON PARENT_SCOPE)
        list(TRANSFORM types REPLACE ".+" "${DAQLING_PREFIX}/lib/daqling/\\0.missing")
        file(REMOVE ${types})
    elseif(DAQLING_${name} AND NOT DAQLING_${name} STREQUAL AUTO)
        message(FATAL_ERROR "DAQLING_${name} needs ${needs}: apt-get install ${packages}")
    else()
        foreach(type IN LISTS types)
            set(note ${DAQLING_PREFIX}/lib/daqling/${type}.missing)
            file(WRITE ${note} "It needs ${needs}: apt-get install ${packages}, and then build or "
                               "`pip install --force-reinstall --no-cache-dir` daqling-core again from its source. "
                               "In a checkout, DAQLING_WITH=${part} has scripts/daq do all that.")
            install(FILES ${note} DESTINATION lib/daqling)
        endforeach()
    endif()
endfunction()

daqling_optional_part(dpdk "DPDK 22.11 or later" libdpdk-dev "dpdk_reader;dpdk_sender;lossless_switch"
                      dpdk_FOUND)
daqling_optional_part(xdp "libxdp, libbpf and clang" "clang libbpf-dev libxdp-dev" xdp_reader
                      xdp_FOUND AND bpf_FOUND AND DAQLING_CLANG)
