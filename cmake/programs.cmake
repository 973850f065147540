# How reprise builds its own tests, examples and benchmarks.

option(REPRISE_WERROR "Treat warnings as errors" OFF)
set(REPRISE_SANITIZE "" CACHE STRING "Host sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(REPRISE_WITH_CUDA)
  if(NOT DEFINED CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    # The toolkit that was found need not be on PATH.
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "CUDA compiler")
  endif()
  # Asked first, because enabling the language fills in nvcc's own default.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(choose_architecture ON)
  endif()
  enable_language(CUDA)
  if(choose_architecture)
    set(architecture 90)
    if(CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]+") # an error message if there is no GPU
      set(architecture ${CMAKE_MATCH_0})
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${architecture}-real CACHE STRING "CUDA architectures" FORCE)
  endif()
  message(STATUS "reprise: CUDA ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")
else()
  message(STATUS "reprise: no CUDA, so the cpu tag only")
endif()

find_program(REPRISE_CCACHE ccache)
foreach(language IN ITEMS CXX CUDA)
  if(REPRISE_CCACHE AND NOT CMAKE_${language}_COMPILER_LAUNCHER)
    set(CMAKE_${language}_COMPILER_LAUNCHER ${REPRISE_CCACHE})
  endif()
endforeach()

# Gives a target our warnings and sanitizers.
function(reprise_set_options target)
  set(host -Wall -Wextra -Wshadow -Wconversion)
  set(nvcc "")
  if(REPRISE_WERROR)
    list(APPEND host -Werror)
    list(APPEND nvcc --Werror=all-warnings)
  endif()
  if(REPRISE_SANITIZE)
    # One flag each, since nvcc would split a list at its commas.
    string(REPLACE "," ";" sanitizers ${REPRISE_SANITIZE})
    list(TRANSFORM sanitizers PREPEND -fsanitize=)
    list(APPEND host ${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE $<HOST_LINK:${sanitizers}>)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # g++ spends a tenth of its time collecting garbage, unless its heap may grow to 1 GiB first.
    list(APPEND host --param=ggc-min-heapsize=1048576)
  endif()
  list(JOIN host "," forwarded)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
    list(APPEND host -Wpedantic -Wno-c2y-extensions) # __COUNTER__, which Catch2 uses too
  else()
    list(APPEND host -Wpedantic)
  endif()
  # -Wpedantic objects to every line marker in the code that nvcc generates.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${host}>"
    "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc};-Xcompiler=${forwarded}>")
endfunction()

# reprise_add_program(<name> [EXCLUDE_FROM_ALL] SOURCES <file>... [LIBRARIES <target>...])
#
# Adds an executable linked to reprise::compiled. Its .cu files go to nvcc when there is CUDA, and
# are compiled as plain C++ when there is none.
function(reprise_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg EXCLUDE_FROM_ALL "" "SOURCES;LIBRARIES")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "Expected reprise_add_program(${name} SOURCES ... [LIBRARIES ...])")
  endif()

  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ${arg_EXCLUDE_FROM_ALL})
  target_link_libraries(${name} PRIVATE reprise::compiled ${arg_LIBRARIES})
  reprise_set_options(${name})

  if(NOT REPRISE_WITH_CUDA)
    list(FILTER arg_SOURCES INCLUDE REGEX "\\.cu$")
    set_source_files_properties(${arg_SOURCES} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()
