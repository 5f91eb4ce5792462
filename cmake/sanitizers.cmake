# A build under sanitizers. It is compiled far longer than it runs, so with Clang it saves what it can of that.
add_compile_options(-fsanitize=${DAQLING_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
add_link_options(-fsanitize=${DAQLING_SANITIZE})
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    return()
endif()

# A precompiled header fits only code with the same -fPIC and -pthread. Without a time in it, ccache can keep it.
add_compile_options(-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/unsanitized.txt -fPIC -pthread
                    "SHELL:-Xclang -fno-pch-timestamp")
# libstdc++ 12 calls a function of its own that it has deprecated.
add_compile_options(-Wno-deprecated-declarations)

set(library_headers algorithm array atomic chrono condition_variable deque filesystem fstream functional map memory
                    mutex numeric optional ranges set span sstream string thread unordered_map vector fmt/format.h)
list(TRANSFORM library_headers REPLACE ".+" "<\\0>")
set(module_headers ${library_headers} <daqling_core/module/module.hpp>)

function(precompile name)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${name}.cpp CONTENT "")
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cpp)
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
    target_link_libraries(${name} PRIVATE fmt::fmt)
    target_precompile_headers(${name} PRIVATE ${ARGN})
endfunction()
precompile(library_headers ${library_headers})
precompile(module_headers ${module_headers})
precompile(test_headers ${module_headers} <random> <catch2/catch.hpp>)

function(speed_up_targets_in folder)
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
        get_target_property(type ${target} TYPE)
        if(type STREQUAL UTILITY)
            continue()
        elseif(target STREQUAL unit_tests)
            target_precompile_headers(${target} REUSE_FROM test_headers)
            continue()
        elseif(target STREQUAL daqling_core)
            target_precompile_headers(${target} REUSE_FROM library_headers)
        else()
            target_precompile_headers(${target} REUSE_FROM module_headers)
        endif()
        if(DAQLING_FUZZ)
            # What -fsanitize=fuzzer-no-link stands for, but only in our own functions.
            target_compile_options(${target} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp
                                   -fsanitize-coverage-allowlist=${PROJECT_SOURCE_DIR}/cmake/covered.txt)
        endif()
    endforeach()
    get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
    foreach(below IN LISTS folders)
        speed_up_targets_in(${below})
    endforeach()
endfunction()

function(speed_up_targets)
    get_directory_property(folders DIRECTORY ${PROJECT_SOURCE_DIR} SUBDIRECTORIES)
    foreach(folder IN LISTS folders)
        speed_up_targets_in(${folder})
    endforeach()
endfunction()
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL speed_up_targets)
