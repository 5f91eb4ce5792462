cmake_minimum_required(VERSION 3.25)
project(my_experiment LANGUAGES CXX)

# `daq build` says where it is. By hand: cmake -B build -DCMAKE_PREFIX_PATH="$(daq prefix)"
find_package(daqling_core REQUIRED)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

# Each file is a type of module, with the file's name. To give one a library:
# target_link_libraries(pulser_module PRIVATE ...)
file(GLOB modules CONFIGURE_DEPENDS modules/*.cpp)
foreach(source IN LISTS modules)
    cmake_path(GET source STEM type)
    daqling_add_module(${type} SOURCES ${source})
endforeach()

# Each file is a program that returns 0 if all is well.
enable_testing()
file(GLOB tests CONFIGURE_DEPENDS tests/*.cpp)
foreach(source IN LISTS tests)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE daqling::core)
    add_test(NAME ${name} COMMAND ${name} ${CMAKE_BINARY_DIR}/modules)
endforeach()
