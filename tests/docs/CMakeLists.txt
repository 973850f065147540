# Compiles the code in README.md and docs/*.md, and runs the tutorial. compile.cmake and
# tutorial.cmake say how to write a block.
if(REPRISE_SANITIZE)
  return()
endif()

# Adds the test docs.<kind>; the rest of the arguments are the compiler and its options.
function(reprise_add_docs_test kind)
  set(includes
    $<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>
    $<TARGET_PROPERTY:CLI11::CLI11,INTERFACE_INCLUDE_DIRECTORIES>
    ${PROJECT_SOURCE_DIR}/include)
  if(REPRISE_DLPACK_INCLUDE_DIR)
    list(APPEND includes ${REPRISE_DLPACK_INCLUDE_DIR})
  endif()
  add_test(NAME docs.${kind} COMMAND ${CMAKE_COMMAND}
    -DROOT=${PROJECT_SOURCE_DIR} -DKIND=${kind} "-DCOMPILE=${ARGN};-DREPRISE_COMPILED=1"
    "-DINCLUDES=${includes}" -DHAS_DLPACK=${REPRISE_DLPACK_INCLUDE_DIR}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/compile.cmake)
endfunction()

# Without CUDA, any compiler takes a kernel for a gpu tag. A `main` in a namespace may not return.
reprise_add_docs_test(cpp ${CMAKE_CXX_COMPILER} -DREPRISE_WITH_CUDA=0 -fsyntax-only -Wno-return-type)
if(REPRISE_WITH_CUDA)
  set(host "")
  if(CMAKE_CUDA_HOST_COMPILER)
    set(host -ccbin=${CMAKE_CUDA_HOST_COMPILER})
  endif()
  reprise_add_docs_test(cu ${CMAKE_CUDA_COMPILER} ${host} --cuda -w)
  include(tutorial.cmake)
endif()
