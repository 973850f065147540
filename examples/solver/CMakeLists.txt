if(NOT REPRISE_WITH_CUDA)
  return()
endif()

reprise_add_program(solver_save SOURCES save.cu LIBRARIES reprise::recorder)
reprise_add_program(solver_run SOURCES run.cpp)

add_test(NAME solver_save COMMAND solver_save saved)
add_test(NAME solver_run COMMAND solver_run saved)
set_tests_properties(solver_save PROPERTIES FIXTURES_SETUP solver SKIP_RETURN_CODE 77)
set_tests_properties(solver_run PROPERTIES FIXTURES_REQUIRED solver SKIP_RETURN_CODE 77)
