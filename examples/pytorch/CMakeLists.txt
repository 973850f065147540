if(NOT REPRISE_WITH_CUDA)
  return()
endif()

add_library(pytorch_shim MODULE shim.cpp)
target_link_libraries(pytorch_shim PRIVATE reprise::compiled reprise::recorder)
reprise_set_options(pytorch_shim)
set_target_properties(pytorch_shim PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

reprise_add_program(pytorch_run SOURCES run.cpp)
add_test(NAME pytorch_run_links_no_cuda_library
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:pytorch_run>
          -P ${PROJECT_SOURCE_DIR}/cmake/check_links.cmake)
