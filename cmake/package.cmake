# What is installed beside the programs and libraries. The build tree gets the same, so it is a package too.

# daqling_ship(FOLDER DESTINATION PATTERN...): the files below FOLDER that match, with their paths from there.
function(daqling_ship folder destination)
    list(TRANSFORM ARGN PREPEND ${folder}/)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${ARGN})
    list(FILTER files EXCLUDE REGEX "(^|/)(build|runs)/")
    foreach(file IN LISTS files)
        cmake_path(GET file PARENT_PATH parent)
        file(MAKE_DIRECTORY ${DAQLING_PREFIX}/${destination}/${parent})
        file(CREATE_LINK ${folder}/${file} ${DAQLING_PREFIX}/${destination}/${file} SYMBOLIC)
        install(FILES ${folder}/${file} DESTINATION ${destination}/${parent})
    endforeach()
endfunction()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/generated/daqling_coreConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)

# Links to files that are gone.
file(GLOB_RECURSE links ${DAQLING_PREFIX}/include/* ${DAQLING_PREFIX}/share/*)
foreach(link IN LISTS links)
    if(NOT EXISTS ${link})
        file(REMOVE ${link})
    endif()
endforeach()

daqling_ship(${PROJECT_SOURCE_DIR}/daqling_core include/daqling_core *.hpp)
daqling_ship(${PROJECT_BINARY_DIR}/generated include *.hpp)
daqling_ship(${PROJECT_SOURCE_DIR}/cmake lib/cmake/daqling_core daqling_*.cmake)
daqling_ship(${PROJECT_BINARY_DIR}/generated lib/cmake/daqling_core *.cmake)
daqling_ship(${PROJECT_SOURCE_DIR}/configs share/daqling *.json *.py)
daqling_ship(${PROJECT_SOURCE_DIR}/templates share/daqling/templates *.cpp *.json *.md *.py *.txt gitignore)
