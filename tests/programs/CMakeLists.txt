# What only whole processes can show.

# Adds the test process.<name>, which is skipped if it exits with 77.
function(reprise_add_process_test name)
  add_test(NAME process.${name} COMMAND ${ARGN})
  # ThreadSanitizer would sleep for a second at each exit.
  set_tests_properties(process.${name} PROPERTIES
    SKIP_RETURN_CODE 77
    ENVIRONMENT_MODIFICATION "TSAN_OPTIONS=string_append: atexit_sleep_ms=20")
endfunction()

reprise_add_program(process_checks SOURCES process.cpp)
reprise_add_process_test(starts_nothing process_checks starts_nothing)
reprise_add_process_test(no_driver process_checks no_driver)
set_tests_properties(process.no_driver PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=)
reprise_add_process_test(interprocess_event process_checks interprocess_event)

# The sanitizers have an operator new of their own.
if(NOT REPRISE_SANITIZE)
  reprise_add_program(warm_call SOURCES warm_call.cu counting_new.cpp)
  reprise_add_process_test(warm_call_allocates_nothing warm_call)
endif()

# `.ci/gpu` runs these for longer.
reprise_add_program(threads SOURCES threads.cu LIBRARIES reprise::recorder)
target_compile_options(threads PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--default-stream=per-thread>)
foreach(check IN ITEMS hand_over count readers)
  reprise_add_process_test(${check}.cpu threads cpu ${check} 1000)
  reprise_add_process_test(${check}.gpu threads gpu ${check} 20000)
endforeach()
if(REPRISE_WITH_CUDA)
  reprise_add_process_test(stream_0 threads gpu stream_0)
  reprise_add_process_test(last_recorder threads gpu last_recorder)
endif()

# One g++ object and two nvcc objects, each compiled once and then linked in three ways.
if(NOT REPRISE_WITH_CUDA)
  set_source_files_properties(part.cu PROPERTIES LANGUAGE CXX)
endif()
add_library(parts_main OBJECT parts_main.cpp)
foreach(part IN ITEMS first second)
  add_library(${part}_part OBJECT part.cu)
  target_compile_definitions(${part}_part PRIVATE PART=${part})
  add_library(${part}_library SHARED $<TARGET_OBJECTS:${part}_part>)
endforeach()

set(main $<TARGET_OBJECTS:parts_main>)
set(parts $<TARGET_OBJECTS:first_part> $<TARGET_OBJECTS:second_part>)
add_executable(host_object_first ${main} ${parts})
add_executable(host_object_last ${parts} ${main})
add_executable(hidden_libraries ${main})
target_link_libraries(hidden_libraries PRIVATE first_library second_library)

set(linked host_object_first host_object_last hidden_libraries)
foreach(target IN ITEMS parts_main first_part second_part first_library second_library ${linked})
  target_link_libraries(${target} PRIVATE reprise::reprise)
  reprise_set_options(${target})
  target_compile_options(${target} PRIVATE -O0) # so that the linker picks among inline functions
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LINKER_LANGUAGE CXX)
endforeach()

foreach(tag IN ITEMS cpu gpu)
  reprise_add_process_test(exits.${tag} process_checks exits ${tag})
  reprise_add_process_test(fork.${tag} process_checks fork ${tag})
  reprise_add_process_test(fork_after_counting.${tag} process_checks fork_after_counting ${tag})
  foreach(program IN LISTS linked)
    reprise_add_process_test(${program}.${tag} ${program} ${tag})
  endforeach()
endforeach()
