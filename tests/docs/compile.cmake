# Gathers the ```cpp blocks of README.md and docs/*.md into one file, and compiles it.
#
# A block holds what a source file would. Words after ```cpp, which readers do not see, change that:
#
#   body     It holds statements.
#   cuda     It needs the toolkit or nvcc. Such blocks go to a file of their own.
#   dlpack   It needs dlpack.h, and is left out if there is none.
#   file=... It is a file of the tutorial, which tutorial.cmake builds. It is left out here.
#
# A block sees the names of earlier blocks in its page and file, and may declare them again; the
# variables of a `body` block reach only the `body` blocks that follow it directly. Every block has
# `rp`, and the #include lines of all the others. Without `cuda`, it also has reprise.hpp.
#
# Takes ROOT, KIND (cpp or cu), COMPILE, INCLUDES and HAS_DLPACK.
cmake_minimum_required(VERSION 3.25)

set(head "#include <reprise/tensor.hpp>\n")
if(KIND STREQUAL "cpp")
  set(head "#include <reprise/reprise.hpp>\n")
endif()
set(all "")
set(count 0)

# Adds the number of lines in `text` to `line`.
function(advance_line text)
  string(REGEX REPLACE "[^\n]" "" breaks "${text}")
  string(LENGTH "${breaks}" passed)
  math(EXPR line "${line} + ${passed}")
  set(line ${line} PARENT_SCOPE)
endfunction()

file(GLOB pages ${ROOT}/README.md ${ROOT}/docs/*.md)
foreach(page IN LISTS pages)
  file(READ ${page} rest)
  set(line 1)
  set(open_namespaces "")
  set(open_scopes "")
  while(rest MATCHES "```cpp([^\n]*)\n")
    set(fence "${CMAKE_MATCH_0}")
    separate_arguments(words UNIX_COMMAND "${CMAKE_MATCH_1}")
    string(FIND "${rest}" "${fence}" start)
    string(LENGTH "${fence}" length)
    math(EXPR start "${start} + ${length}")
    string(SUBSTRING "${rest}" 0 ${start} before)
    string(SUBSTRING "${rest}" ${start} -1 rest)
    advance_line("${before}")
    string(FIND "${rest}" "```" end)
    string(SUBSTRING "${rest}" 0 ${end} code)

    set(kind cpp)
    foreach(word IN LISTS words)
      if(word STREQUAL "cuda")
        set(kind cu)
      elseif(word MATCHES "^file=" AND page MATCHES "/tutorial\\.md$")
        set(kind tutorial)
      elseif(NOT word MATCHES "^(body|dlpack)$")
        message(FATAL_ERROR "${page}:${line}: '${word}' is not body, cuda or dlpack")
      endif()
    endforeach()
    if(NOT kind STREQUAL KIND OR ("dlpack" IN_LIST words AND NOT HAS_DLPACK))
      continue()
    endif()

    string(REGEX MATCHALL "#include [<\"][^>\"]+[>\"]" includes "${code}")
    foreach(include IN LISTS includes)
      string(APPEND head "${include}\n")
      string(REPLACE "${include}" "" code "${code}")
    endforeach()

    math(EXPR count "${count} + 1")
    if("body" IN_LIST words AND open_scopes)
      string(APPEND all "{\n")
    else()
      string(APPEND all "${open_scopes} namespace block${count} {\n")
      string(APPEND open_namespaces "}")
      set(open_scopes "")
      if("body" IN_LIST words)
        string(APPEND all "void statements() {\n")
      endif()
    endif()
    if("body" IN_LIST words)
      string(APPEND open_scopes "}")
    endif()
    string(APPEND all "#line ${line} \"${page}\"\n${code}\n")
  endwhile()
  string(APPEND all "${open_scopes}${open_namespaces}\n")
endforeach()

if(count EQUAL 0)
  message(FATAL_ERROR "The docs have no block for blocks.${KIND}")
endif()
file(WRITE blocks.${KIND} "${head}namespace rp = reprise;\n${all}")
list(TRANSFORM INCLUDES PREPEND -I)
execute_process(COMMAND ${COMPILE} -std=c++20 ${INCLUDES} blocks.${KIND} COMMAND_ERROR_IS_FATAL ANY)
message(STATUS "${count} blocks compile")
