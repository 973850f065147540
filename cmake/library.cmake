# The targets that users link to. The source tree and an installed package both define them here,
# since an export would fix REPRISE_WITH_CUDA at the time of installing. Being imported, they may
# appear in a user's own exports, however reprise was added.

# reprise_add_library(<include folder> [GLOBAL])
function(reprise_add_library headers)
  foreach(name IN ITEMS reprise recorder blas)
    add_library(reprise::${name} INTERFACE IMPORTED ${ARGN})
  endforeach()

  target_include_directories(reprise::reprise INTERFACE ${headers})
  target_compile_definitions(reprise::reprise INTERFACE
    REPRISE_WITH_CUDA=$<BOOL:${REPRISE_WITH_CUDA}>)
  target_compile_features(reprise::reprise INTERFACE cxx_std_20)
  target_link_libraries(reprise::reprise INTERFACE nlohmann_json::nlohmann_json Threads::Threads)
  target_link_libraries(reprise::recorder INTERFACE reprise::reprise)
  target_link_libraries(reprise::blas INTERFACE reprise::reprise)

  if(REPRISE_WITH_CUDA)
    # The static runtime opens the driver on first use, so programs start on a machine without one.
    target_link_libraries(reprise::reprise INTERFACE CUDA::cudart_static)
    target_link_libraries(reprise::recorder INTERFACE CUDA::cupti)
    target_link_libraries(reprise::blas INTERFACE CUDA::cublas CUDA::cublasLt)
    if(REPRISE_WITH_NVTX)
      target_compile_definitions(reprise::reprise INTERFACE REPRISE_WITH_NVTX=1)
    endif()

    # Not the cuda_std_20 feature: CMake 3.25.1 does not know it.
    target_compile_options(reprise::reprise INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  endif()
endfunction()

# reprise_add_compiled_library(<source folder> [GLOBAL])
#
# The user's own compiler builds it, and only for a project that links it.
function(reprise_add_compiled_library sources)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT "CXX" IN_LIST languages)
    return()
  endif()

  # Several folders of one project may each find the package.
  if(NOT TARGET reprise_compiled)
    add_library(reprise_compiled STATIC EXCLUDE_FROM_ALL ${sources}/reprise.cpp)
    target_link_libraries(reprise_compiled PRIVATE reprise::reprise)
    target_compile_definitions(reprise_compiled PRIVATE REPRISE_COMPILED=1)
    set_target_properties(reprise_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()

  add_library(reprise::compiled INTERFACE IMPORTED ${ARGN})
  target_link_libraries(reprise::compiled INTERFACE reprise_compiled reprise::reprise)
  target_compile_definitions(reprise::compiled INTERFACE REPRISE_COMPILED=1)
endfunction()

# reprise_add_bench_library([GLOBAL])
function(reprise_add_bench_library)
  add_library(reprise::bench INTERFACE IMPORTED ${ARGN})
  target_link_libraries(reprise::bench INTERFACE reprise::reprise CLI11::CLI11)
endfunction()
