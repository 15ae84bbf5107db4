# The modules, lowest first: each may include only those before it, which tests/e2e/test_source.py checks.
# Library headers take longer to compile than our code, so each line is one unit, which reads them once.
set(units
    "base shard host snapshot roster"
    "locate store"
    "exposition query merge health"
    "http"
    "config"
    "service findings compaction"
    "report timeline endpoints"
    "daemon commands")

file(GLOB embedded CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/config/profiles/*.yaml endpoints/page/*)
multiproc_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded.cc ${embedded})
add_library(modules STATIC ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
foreach(unit IN LISTS units)
  separate_arguments(unit)
  list(GET unit 0 lowest)
  list(TRANSFORM unit APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${unit})
  target_sources(modules PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${lowest})
endforeach()
if(MULTIPROC_FEW_UNITS)
  set_target_properties(modules PROPERTIES UNITY_BUILD_BATCH_SIZE 75)
else()
  set_target_properties(modules PROPERTIES UNITY_BUILD_MODE GROUP)
endif()
target_include_directories(modules PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(modules PUBLIC Boost::json Boost::url CLI11::CLI11 fmt::fmt OpenSSL::SSL PkgConfig::crypt
                      PkgConfig::curses PkgConfig::deflate PkgConfig::re2 PkgConfig::yaml prometheus-cpp::core
                      Threads::Threads)

add_executable(multiproc-exporter main.cc)
target_link_libraries(multiproc-exporter PRIVATE modules)
set_target_properties(multiproc-exporter PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
