# Drives the real command from Python, since the .npy files must be NumPy's own.
if(NOT TARGET reprise_command)
  return()
endif()

# Adds the test command.<name>. The rest of the arguments go to Python.
function(reprise_add_command_test name script)
  add_test(NAME command.${name}
    COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/python.sh ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set(environment
    REPRISE=$<TARGET_FILE:reprise_command>
    REPRISE_SAVED=${CMAKE_CURRENT_BINARY_DIR}/../fresh_process)
  set_tests_properties(command.${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endfunction()

foreach(name IN ITEMS usage arrays named_arrays outputs names graphviz context bundle optimized
                      targets)
  reprise_add_command_test(${name} ${name}_test.py)
endforeach()

foreach(program IN ITEMS python jq)
  reprise_add_command_test(reformat.${program} reformat_test.py ${program})
endforeach()

if(TARGET fresh_save)
  foreach(tag IN ITEMS cpu gpu)
    reprise_add_command_test(saved.${tag} saved_test.py ${tag})
    set_tests_properties(command.saved.${tag} PROPERTIES
      FIXTURES_REQUIRED "threads_${tag};mlp_bfloat16_${tag};decoder_${tag}")
  endforeach()
endif()

set(saved "")
if(TARGET fresh_save)
  set(saved add_cpu decoder_cpu mlp_bfloat16_cpu bundle_cpu decoder_gpu mlp_bfloat16_gpu
    fft_prime_gpu bundle_gpu)
endif()
list(TRANSFORM saved PREPEND ${CMAKE_CURRENT_BINARY_DIR}/../fresh_process/ OUTPUT_VARIABLE folders)
reprise_add_command_test(schema schema_test.py ${folders})
set_tests_properties(command.schema PROPERTIES FIXTURES_REQUIRED "${saved}")

add_test(NAME command.links_no_cuda_library
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:reprise_command>
          -P ${PROJECT_SOURCE_DIR}/cmake/check_links.cmake)
