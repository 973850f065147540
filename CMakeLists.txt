cmake_minimum_required(VERSION 3.25)
project(reprise
  VERSION 0.2.0
  DESCRIPTION "Capture GPU work once, save it as JSON, and call it in another program"
  LANGUAGES CXX)

include(cmake/options.cmake)
if(reprise_cuda_problem)
  message(FATAL_ERROR "${reprise_cuda_problem}")
endif()
option(REPRISE_WITH_BENCH "Provide reprise::bench; needs CLI11" ${PROJECT_IS_TOP_LEVEL})
option(REPRISE_INSTALL "Have cmake --install install reprise" ${PROJECT_IS_TOP_LEVEL})

include(cmake/dependencies.cmake)
include(cmake/library.cmake)
reprise_add_library(${PROJECT_SOURCE_DIR}/include GLOBAL)
reprise_add_compiled_library(${PROJECT_SOURCE_DIR}/src GLOBAL)
if(REPRISE_WITH_BENCH)
  reprise_add_bench_library(GLOBAL)
endif()
if(REPRISE_INSTALL)
  include(cmake/install.cmake)
endif()

# The rest is for working on reprise itself; a project that depends on it sees none of it.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# Otherwise our own builds would hide the headers' warnings.
set_target_properties(reprise::reprise PROPERTIES SYSTEM OFF)

include(CMakeDependentOption)
cmake_dependent_option(REPRISE_BUILD_TOOLS "Build the reprise command" ON REPRISE_WITH_BENCH OFF)
option(REPRISE_BUILD_EXAMPLES "Build the examples" ON)
option(REPRISE_BUILD_TRITON "Build the back end for Triton Inference Server" ON)
cmake_dependent_option(REPRISE_BUILD_BENCHMARKS "Build the benchmarks" ON REPRISE_WITH_BENCH OFF)
cmake_dependent_option(REPRISE_BUILD_TESTS "Build the Catch2 tests" ON REPRISE_WITH_BENCH OFF)

include(cmake/programs.cmake)
reprise_set_options(reprise_compiled)
set_target_properties(reprise_compiled PROPERTIES CXX_EXTENSIONS OFF EXPORT_COMPILE_COMMANDS ON
  CXX_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}")
enable_testing()

foreach(folder IN ITEMS tools triton examples benchmarks tests)
  string(TOUPPER ${folder} part)
  if(REPRISE_BUILD_${part} AND EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

# Given two targets by name, make builds one after the other.
if(REPRISE_BUILD_EXAMPLES)
  add_custom_target(demo_programs)
  add_dependencies(demo_programs demo_save demo_load)
endif()
