# Each file must fail to compile, with the message that its first line gives as a regular
# expression. Sanitizers would change nothing here.
if(REPRISE_SANITIZE)
  return()
endif()

file(GLOB cases CONFIGURE_DEPENDS *.cpp)
foreach(case IN LISTS cases)
  cmake_path(GET case STEM name)
  # The toolkit's headers only slow the others down.
  set(cuda -DREPRISE_WITH_CUDA=0)
  if(name MATCHES "^cuda_")
    if(NOT REPRISE_WITH_CUDA)
      continue()
    endif()
    list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE cuda)
  endif()

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${case})
  file(STRINGS ${case} first_line LIMIT_COUNT 1)
  string(REGEX REPLACE "^// " "" message "${first_line}")
  add_test(NAME compile_fail.${name} COMMAND
    ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
    -DREPRISE_COMPILED=1 ${cuda} ${case})
  set_tests_properties(compile_fail.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${message}")
endforeach()
