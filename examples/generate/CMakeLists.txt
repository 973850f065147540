if(NOT REPRISE_WITH_CUDA OR NOT TARGET CLI11::CLI11)
  return()
endif()

reprise_add_program(generate_tokens SOURCES generate.cpp LIBRARIES CLI11::CLI11)
add_test(NAME generate_tokens_links_no_cuda_library
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:generate_tokens>
          -P ${PROJECT_SOURCE_DIR}/cmake/check_links.cmake)
