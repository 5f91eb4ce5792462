set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree is laid out as an installation is, so programs, plug-ins and formats are found the same way in both.
set(DAQLING_PREFIX ${PROJECT_BINARY_DIR}/daqling)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${DAQLING_PREFIX}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${DAQLING_PREFIX}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/..;$ORIGIN/lib")

# Designated initializers leave out the members that keep their defaults.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers -fno-semantic-interposition)
if(DAQLING_WARNINGS_AS_ERRORS)
    add_compile_options(-Werror)
endif()
if(DAQLING_SANITIZE)
    include(${CMAKE_CURRENT_LIST_DIR}/sanitizers.cmake)
endif()
