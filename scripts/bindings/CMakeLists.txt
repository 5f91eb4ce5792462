find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE daqling::core)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${DAQLING_PREFIX} UNITY_BUILD ON)
install(TARGETS _core LIBRARY DESTINATION .)
