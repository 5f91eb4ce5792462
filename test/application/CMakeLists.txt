cmake_minimum_required(VERSION 3.25)
project(application LANGUAGES CXX)

find_package(daqling_core 0.1 REQUIRED)
add_executable(application application.cpp)
target_link_libraries(application PRIVATE daqling::core)
daqling_add_module(thinner SOURCES thinner.cpp)
