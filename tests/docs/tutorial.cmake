# Builds and runs docs/tutorial.md. A word after a block's language, which readers do not see, says
# what the block is:
#
#   file=NAME   A file of the reader's project.
#   test=NAME   A command after "$ ", and then what it prints. It becomes docs.tutorial.NAME.
#
# All that the tests need is put in the build folder, which may be run on another machine.

set(page ${PROJECT_SOURCE_DIR}/docs/tutorial.md)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/tutorial)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})

# Leaves an unchanged file alone, so that configuring again rebuilds nothing.
function(reprise_write_tutorial_file name text)
  file(WRITE ${folder}/${name}.new "${text}")
  file(COPY_FILE ${folder}/${name}.new ${folder}/${name} ONLY_IF_DIFFERENT)
  file(REMOVE ${folder}/${name}.new)
endfunction()

set(steps "")
file(READ ${page} rest)
while(rest MATCHES "```[a-z]+ (file|test)=([^\n]+)\n([^`]*)```(.*)")
  set(name ${CMAKE_MATCH_2})
  if(CMAKE_MATCH_1 STREQUAL "test")
    string(APPEND name .txt)
    list(APPEND steps ${CMAKE_MATCH_2})
  endif()
  set(rest "${CMAKE_MATCH_4}")
  reprise_write_tutorial_file(${name} "${CMAKE_MATCH_3}")
endwhile()

# The reader's copy of reprise is empty here, so the programs link this build's own targets.
reprise_write_tutorial_file(reprise/CMakeLists.txt "")
block()
  # The generator expression keeps multi-configuration generators from adding a folder.
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY $<1:${folder}/build>)
  add_subdirectory(${folder} ${folder}/build)
endblock()
reprise_set_options(save_polynomial)
reprise_set_options(load_polynomial)

if(NOT TARGET reprise_command)
  return()
endif()
configure_file(tutorial_test.py ${folder}/tutorial_test.py COPYONLY)
foreach(step IN LISTS steps)
  add_test(NAME docs.tutorial.${step} WORKING_DIRECTORY ${folder}
    COMMAND python3 tutorial_test.py ${step}.txt $<TARGET_FILE:reprise_command>)
  set_tests_properties(docs.tutorial.${step} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
set_tests_properties(docs.tutorial.save PROPERTIES FIXTURES_SETUP tutorial)
set_tests_properties(docs.tutorial.inspect docs.tutorial.load PROPERTIES FIXTURES_REQUIRED tutorial)
