add_library(daqling_core SHARED)
add_library(daqling::core ALIAS daqling_core)

# A folder is compiled as one unit: its files share most of their headers, and those are what takes the time.
set_target_properties(daqling_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(folder IN ITEMS platform record config ring storage module readback link topology node control embedding)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
    target_sources(daqling_core PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()

# A plug-in shares the layouts in these headers with the core, so it fits only a core that has the same.
set(digests "")
foreach(folder IN ITEMS platform record config ring storage module readback)
    file(GLOB headers CONFIGURE_DEPENDS ${folder}/*.hpp)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
    foreach(header IN LISTS headers)
        file(SHA256 ${header} digest)
        string(APPEND digests ${digest})
    endforeach()
endforeach()
string(SHA256 digest ${digests})
string(SUBSTRING ${digest} 0 8 digest)
configure_file(../cmake/interface.hpp.in ${PROJECT_BINARY_DIR}/generated/daqling_core/interface.hpp @ONLY)

target_include_directories(daqling_core PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
target_include_directories(daqling_core SYSTEM PRIVATE ${CPPZMQ_INCLUDE_DIR})
target_compile_definitions(daqling_core PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(daqling_core
    PUBLIC fmt::fmt Threads::Threads
    PRIVATE Boost::headers CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog
            PkgConfig::hwloc PkgConfig::isal PkgConfig::uring PkgConfig::zeromq ${CMAKE_DL_LIBS})

add_executable(daq-node node/main.cpp)
target_link_libraries(daq-node PRIVATE daqling::core)

install(TARGETS daqling_core daq-node LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
