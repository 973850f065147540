# cmake -DPROGRAM=<file> -P check_links.cmake
# Prints the libraries that a program loads, and fails if one of them is CUDA's or PyTorch's.

execute_process(COMMAND ldd ${PROGRAM} OUTPUT_VARIABLE libraries COMMAND_ERROR_IS_FATAL ANY)
message("${libraries}")
if(libraries MATCHES "\tlib(cu|nv|nccl|torch|c10)[^ ]*")
  message(FATAL_ERROR "${PROGRAM} links ${CMAKE_MATCH_0}")
endif()
