# Catch2 3.3 brought SKIP. Debian 12 has only 2.13, which support/catch.hpp makes do.
find_package(Catch2 3.3 CONFIG QUIET)
if(NOT Catch2_FOUND)
  find_package(Catch2 2.13 CONFIG QUIET)
endif()
if(NOT Catch2_FOUND)
  reprise_find_or_fetch(Catch2 3.3 catchorg/Catch2 v3.8.1)
endif()

# Tests take far longer to compile than to run, and should keep their assertions.
set(CMAKE_CXX_FLAGS_RELEASE -O0)
set(CMAKE_CUDA_FLAGS_RELEASE -O0)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# Without this header, DLPack's cases are skipped.
find_path(REPRISE_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(REPRISE_DLPACK_INCLUDE_DIR)
  include_directories(SYSTEM ${REPRISE_DLPACK_INCLUDE_DIR})
endif()

file(GLOB_RECURSE cases CONFIGURE_DEPENDS *_test.cpp *_test.cu)
file(GLOB support CONFIGURE_DEPENDS support/*.cpp support/*.cu)
list(APPEND cases ${support})
if(NOT TARGET reprise_zip)
  file(GLOB left_out tools/*_test.cpp) # they include the command's headers
  list(REMOVE_ITEM cases ${left_out})
endif()

# Files that instantiate the same templates compile in half the time as one, which pays with few
# cores. The names in one group's anonymous namespaces must therefore differ.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
function(reprise_join_tests name)
  if(cores GREATER 4)
    return()
  endif()
  file(GLOB ARGN ${ARGN})
  list(REMOVE_ITEM ARGN ${left_out})
  list(REMOVE_ITEM cases ${ARGN})
  list(TRANSFORM ARGN REPLACE ".+" "#include \"\\0\"  // NOLINT(bugprone-suspicious-include)\n")
  string(JOIN "" text ${ARGN})
  file(CONFIGURE OUTPUT joined/${name} CONTENT "${text}")
  set(cases ${CMAKE_CURRENT_BINARY_DIR}/joined/${name} ${cases} PARENT_SCOPE)
endfunction()

reprise_join_tests(host.cpp *_test.cpp */*_test.cpp detail/*/*_test.cpp support/devices.cpp
  support/executables.cpp)
reprise_join_tests(kernels.cu *_test.cu)

# One program, run as one process: starting CUDA takes longer than most cases do.
reprise_add_program(reprise_tests
  SOURCES ${cases}
  LIBRARIES reprise::recorder reprise::blas reprise::bench Catch2::Catch2)
if(TARGET reprise_zip)
  target_link_libraries(reprise_tests PRIVATE reprise_zip)
endif()
if(REPRISE_WITH_CUDA)
  function(reprise_add_test_cubin name file)
    set(cubin ${CMAKE_CURRENT_BINARY_DIR}/${name}.cubin)
    set(source ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    add_custom_command(OUTPUT ${cubin} DEPENDS ${source} VERBATIM
      COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -cubin ${ARGN} -o ${cubin} ${source}
              $<$<BOOL:${CMAKE_CUDA_HOST_COMPILER}>:-ccbin=${CMAKE_CUDA_HOST_COMPILER}>
      COMMAND_EXPAND_LISTS)
    target_sources(reprise_tests PRIVATE ${cubin})
  endfunction()
  target_compile_definitions(reprise_tests PRIVATE
    REPRISE_TEST_CUBINS="${CMAKE_CURRENT_BINARY_DIR}/")

  # The same kernels in each form of machine code that `variable_reach` must read.
  set(reach detail/cubin/reach_kernels.cu)
  reprise_add_test_cubin(reach_sm_75 ${reach} -arch=sm_75)
  reprise_add_test_cubin(reach_sm_90 ${reach} -arch=sm_90)
  reprise_add_test_cubin(reach_debug ${reach} -arch=sm_90 -G)
  reprise_add_test_cubin(reach_linked ${reach} -arch=sm_90 -rdc=true -dlink)
  reprise_add_test_cubin(reach_sm_120 ${reach} -arch=sm_120)
  reprise_add_test_cubin(reach_flow detail/cubin/flow_kernels.cu -arch=sm_90)
  # Code for other GPUs, to be chosen among or refused.
  foreach(architecture IN ITEMS sm_75 sm_80 sm_90 sm_100)
    reprise_add_test_cubin(namesake_${architecture} support/namesake.cu -arch=${architecture})
  endforeach()
endif()
add_test(NAME reprise_tests COMMAND reprise_tests)
set_tests_properties(reprise_tests PROPERTIES SKIP_RETURN_CODE 77)
if(REPRISE_WITH_CUDA)
  add_test(NAME in_a_new_process COMMAND reprise_tests [alone])
  set_tests_properties(in_a_new_process PROPERTIES SKIP_RETURN_CODE 77)
  add_test(NAME without_recorder COMMAND reprise_tests [no_recorder])
  set_tests_properties(without_recorder PROPERTIES
    SKIP_RETURN_CODE 77 ENVIRONMENT REPRISE_TEST_NO_RECORDER=1)
endif()

foreach(folder IN ITEMS programs compile_fail fresh_process property tools triton benchmarks docs)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

option(REPRISE_BUILD_FUZZERS "Build the libFuzzer harnesses; needs clang" OFF)
if(REPRISE_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
