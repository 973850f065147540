# Serves saved files with the real Triton server, to the real client. `./dev test` installs both.
if(NOT TARGET triton_reprise)
  return()
endif()

reprise_add_program(served_models SOURCES models.cu LIBRARIES reprise::recorder)

foreach(tag IN ITEMS cpu gpu)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${tag})
  add_test(NAME save_served_${tag} COMMAND served_models ${tag} ${folder})
  add_test(NAME triton_serves_${tag}
    COMMAND env python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/serving_test.py ${tag} ${folder}
            $<TARGET_FILE_DIR:triton_reprise>/..)
  set_tests_properties(save_served_${tag} PROPERTIES
    FIXTURES_SETUP served_${tag} SKIP_RETURN_CODE 77)
  set_tests_properties(triton_serves_${tag} PROPERTIES
    FIXTURES_REQUIRED served_${tag} SKIP_RETURN_CODE 77
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${PROJECT_SOURCE_DIR}/.deps/triton/bin)
endforeach()
