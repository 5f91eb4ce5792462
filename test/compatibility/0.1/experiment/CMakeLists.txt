cmake_minimum_required(VERSION 3.25)
project(experiment LANGUAGES CXX)

find_package(daqling_core 0.1 REQUIRED)
add_compile_options(-O0)

daqling_add_module(board SOURCES modules/board.cpp)
daqling_add_module(gain SOURCES modules/gain.cpp LIBRARIES m DIRECTORY ${CMAKE_BINARY_DIR}/more)
add_executable(application application.cpp)
target_link_libraries(application PRIVATE daqling::core)
