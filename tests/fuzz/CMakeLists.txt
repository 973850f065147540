# libFuzzer harnesses for the readers. docs/architecture.md says how to run them.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "REPRISE_BUILD_FUZZERS needs clang, which has libFuzzer")
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -D_GLIBCXX_ASSERTIONS")
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_custom_target(fuzzers)
foreach(reader IN ITEMS json safetensors cubin npy)
  # Header-only, so that the library is instrumented too.
  add_executable(fuzz_${reader} ${reader}.cpp)
  target_link_libraries(fuzz_${reader} PRIVATE reprise::reprise)
  reprise_set_options(fuzz_${reader})
  target_include_directories(fuzz_${reader} PRIVATE ${PROJECT_SOURCE_DIR}/tools)
  target_compile_options(fuzz_${reader} PRIVATE ${sanitizers})
  target_link_options(fuzz_${reader} PRIVATE ${sanitizers})
  add_dependencies(fuzzers fuzz_${reader})
endforeach()
target_link_libraries(fuzz_npy PRIVATE reprise_zip)
