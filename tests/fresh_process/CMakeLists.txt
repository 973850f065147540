# One program saves each workload with its eager results. Another, with no GPU kernels and no CUDA
# library, loads it in a process where no stale pointer can find its old memory.
if(REPRISE_SANITIZE)
  return() # the Catch2 cases run the same code under them
endif()

reprise_add_program(fresh_save SOURCES save.cu LIBRARIES reprise::recorder reprise::blas)
reprise_add_program(fresh_load SOURCES load.cpp)
# Unlike the other tests, these keep the build's optimisation: they capture and call a million times.
set(CMAKE_CXX_FLAGS_RELEASE "$CACHE{CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CUDA_FLAGS_RELEASE "$CACHE{CMAKE_CUDA_FLAGS_RELEASE}")

# The loading program runs the saved file as the workload `loaded_as`.
function(reprise_add_fresh_test saver tag workload loaded_as)
  set(name ${workload}_${tag})
  add_test(NAME save_${name} COMMAND ${saver} ${tag} ${workload} ${name})
  add_test(NAME load_${name} COMMAND fresh_load ${tag} ${loaded_as} ${name})
  set_tests_properties(save_${name} PROPERTIES FIXTURES_SETUP ${name} SKIP_RETURN_CODE 77)
  set_tests_properties(load_${name} PROPERTIES FIXTURES_REQUIRED ${name} SKIP_RETURN_CODE 77)
endfunction()

foreach(tag IN ITEMS cpu gpu)
  foreach(workload IN ITEMS product add mlp_float32 mlp_bfloat16 decoder threads bundle)
    reprise_add_fresh_test(fresh_save ${tag} ${workload} ${workload})
  endforeach()
endforeach()
# Alone, because free GPU memory is a figure for the whole device.
set_tests_properties(load_add_gpu load_threads_gpu PROPERTIES RUN_SERIAL ON)

# The cases of calls, capture, shapes and bundles, with each file that they load saved by another
# process.
set(filter "[call],[capture],[shapes],[bundle],[clone]")
add_test(NAME save_cases COMMAND reprise_tests ${filter})
add_test(NAME load_cases COMMAND reprise_tests ${filter})
set_tests_properties(save_cases PROPERTIES
  FIXTURES_SETUP cases ENVIRONMENT REPRISE_TEST_SAVE_TO=cases)
set_tests_properties(load_cases PROPERTIES
  FIXTURES_REQUIRED cases ENVIRONMENT REPRISE_TEST_LOAD_FROM=cases)

if(REPRISE_WITH_CUDA)
  # These two are built with NVTX ranges, which a stand-in for a profiler prints.
  target_compile_definitions(fresh_save PRIVATE REPRISE_WITH_NVTX=1)
  target_compile_definitions(fresh_load PRIVATE REPRISE_WITH_NVTX=1)
  add_library(print_ranges MODULE print_ranges.cpp)
  target_link_libraries(print_ranges PRIVATE CUDA::toolkit)
  target_compile_features(print_ranges PRIVATE cxx_std_20)
  reprise_set_options(print_ranges)
  add_test(NAME save_shows_ranges COMMAND fresh_save cpu product ranges)
  add_test(NAME load_shows_ranges COMMAND fresh_load cpu product ranges)
  set_tests_properties(save_shows_ranges load_shows_ranges PROPERTIES
    ENVIRONMENT NVTX_INJECTION64_PATH=$<TARGET_FILE:print_ranges>)
  set_tests_properties(save_shows_ranges PROPERTIES
    FIXTURES_SETUP ranges PASS_REGULAR_EXPRESSION "^reprise: <compile><save>")
  set_tests_properties(load_shows_ranges PROPERTIES
    FIXTURES_REQUIRED ranges PASS_REGULAR_EXPRESSION "^reprise: <load><call><call>[0-9]+ bytes")

  # NVRTC by its file, since CMake 3.25's target for it links the driver too.
  reprise_add_program(fresh_libraries SOURCES libraries.cu
    LIBRARIES reprise::recorder reprise::blas CUDA::cufft CUDA::curand CUDA::cusolver
              CUDA::cusparse ${CUDA_nvrtc_LIBRARY})
  foreach(workload IN ITEMS fft_smooth fft_prime fft_planar sort batched batched_from_host nvrtc
                            thrust cusolver cusparse handle_per_stream
                            looped_fft_prime looped_fft_planar looped_sort looped_batched
                            looped_thrust looped_cusolver looped_cusparse)
    reprise_add_fresh_test(fresh_libraries gpu ${workload} unary)
  endforeach()
  add_test(NAME libraries_are_refused_with_the_cause COMMAND fresh_libraries gpu refusals none)
  set_tests_properties(libraries_are_refused_with_the_cause PROPERTIES SKIP_RETURN_CODE 77)

  reprise_add_program(fresh_contexts SOURCES contexts.cu LIBRARIES reprise::recorder)
  set_target_properties(fresh_contexts PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
  target_link_options(fresh_contexts PRIVATE $<DEVICE_LINK:-Xnvlink=-suppress-stack-size-warning>)
  foreach(workload IN ITEMS stack heap pieces table_on_heap function_pointer)
    reprise_add_fresh_test(fresh_contexts gpu ${workload} unary)
  endforeach()
  # No file can hold these two, and nothing shows that until they are loaded.
  set_tests_properties(load_table_on_heap_gpu load_function_pointer_gpu PROPERTIES
    PASS_REGULAR_EXPRESSION "the graph may use memory or code that the file lacks")
endif()

add_test(NAME save_without_a_recorder_says_why
  COMMAND fresh_save gpu unrecorded ${CMAKE_CURRENT_BINARY_DIR}/unrecorded)
set_tests_properties(save_without_a_recorder_says_why PROPERTIES SKIP_RETURN_CODE 77)

add_test(NAME fresh_load_links_no_cuda_library
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:fresh_load>
          -P ${PROJECT_SOURCE_DIR}/cmake/check_links.cmake)
