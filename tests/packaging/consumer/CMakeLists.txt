# A project of someone else's, which ../run builds through each way of getting reprise.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

set(CONSUMER_SUBDIRECTORY "" CACHE PATH "Add reprise from this folder, not by find_package")
set(CONSUMER_GIT_URL "" CACHE STRING "Fetch reprise from this repository, not by find_package")
option(CONSUMER_WITH_NVCC "Compile with nvcc, and use the GPU if there is one" OFF)
option(CONSUMER_ALSO_HEADER_ONLY "Build the program a second time, without reprise::compiled" OFF)
option(CONSUMER_WITH_BENCH "Ask the package for reprise::bench" OFF)

if(CONSUMER_WITH_NVCC)
  enable_language(CUDA)
else()
  set_source_files_properties(consumer.cu PROPERTIES LANGUAGE CXX)
endif()

include(manners.cmake)
read_settings(before)

if(CONSUMER_SUBDIRECTORY)
  add_subdirectory(${CONSUMER_SUBDIRECTORY} reprise)
elseif(CONSUMER_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(reprise GIT_REPOSITORY ${CONSUMER_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(reprise)
else()
  find_package(reprise 0.1 CONFIG QUIET)
  if(reprise_FOUND)
    message(FATAL_ERROR "Release 0.2 was taken for 0.1")
  endif()
  find_package(reprise 0.2 CONFIG REQUIRED)
endif()

require_manners("${before}")

add_executable(consumer consumer.cu)
target_link_libraries(consumer PRIVATE reprise::recorder reprise::blas reprise::compiled)

if(CONSUMER_ALSO_HEADER_ONLY)
  add_executable(header_only consumer.cu)
  target_link_libraries(header_only PRIVATE reprise::reprise reprise::recorder reprise::blas)
endif()

if(CONSUMER_WITH_BENCH)
  find_package(reprise CONFIG REQUIRED COMPONENTS bench)
  target_link_libraries(consumer PRIVATE reprise::bench)
  target_compile_definitions(consumer PRIVATE CONSUMER_WITH_BENCH)
endif()
