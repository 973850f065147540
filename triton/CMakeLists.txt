# The back end for Triton Inference Server, in the layout that --backend-directory expects. The server
# defines the functions that it calls, so it links nothing of Triton's.
add_library(triton_reprise MODULE backend.cpp)
target_link_libraries(triton_reprise PRIVATE reprise::compiled)
reprise_set_options(triton_reprise)
set_target_properties(triton_reprise PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/backends/reprise)
# The library's threads and the CUDA runtime outlive the back end, so it is never unloaded.
target_link_options(triton_reprise PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)

if(REPRISE_INSTALL)
  install(TARGETS triton_reprise OPTIONAL LIBRARY DESTINATION backends/reprise)
endif()
