cmake_minimum_required(VERSION 3.25)
project(multiproc-exporter VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Prometheus exporter for Python's multiprocess metric files")

option(BUILD_TESTING "Build the tests" ON)
option(MULTIPROC_BENCHMARKS "Build the microbenchmarks" OFF)
option(MULTIPROC_FUZZERS "Build the libFuzzer targets (needs clang)" OFF)
option(MULTIPROC_LINT "Add the units that scripts/lint checks" OFF)
option(MULTIPROC_WERROR "Treat warnings as errors" OFF)
# The standard and Boost headers take longer than our code, so each module reads them once.
option(CMAKE_UNITY_BUILD "Compile each module as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(MULTIPROC_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/Dependencies.cmake)
include(cmake/Flags.cmake)
include(cmake/Embed.cmake)

add_subdirectory(src)
if(BUILD_TESTING OR MULTIPROC_BENCHMARKS OR MULTIPROC_FUZZERS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/Install.cmake)
