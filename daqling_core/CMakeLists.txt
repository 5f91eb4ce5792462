add_library(daqling_core SHARED)
add_library(daqling::core ALIAS daqling_core)

# A folder is compiled as one unit: its files share most of their headers, and those are what takes the time.
set_target_properties(daqling_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(folder IN ITEMS platform record config ring storage module readback topology node control embedding)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
    target_sources(daqling_core PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()

target_include_directories(daqling_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(daqling_core SYSTEM PRIVATE ${CPPZMQ_INCLUDE_DIR})
target_compile_definitions(daqling_core PUBLIC DAQLING_VERSION="${PROJECT_VERSION}" PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(daqling_core
    PUBLIC fmt::fmt Threads::Threads
    PRIVATE Boost::headers nlohmann_json::nlohmann_json spdlog::spdlog
            PkgConfig::hwloc PkgConfig::isal PkgConfig::uring PkgConfig::zeromq ${CMAKE_DL_LIBS})

add_executable(daq-node node/main.cpp)
target_link_libraries(daq-node PRIVATE daqling::core CLI11::CLI11 PkgConfig::zeromq)

install(TARGETS daqling_core daq-node LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
