# One process compiles and saves random functions. Another loads them, where no stale pointer can
# find its old memory, and compares each with its eager form.
if(REPRISE_SANITIZE)
  return() # hundreds of compiles take too long under them
endif()

reprise_add_program(random_functions SOURCES main.cu LIBRARIES reprise::recorder)

function(reprise_add_property_test name mode tag)
  add_test(NAME save_${name} COMMAND random_functions ${mode} ${tag} ${name})
  add_test(NAME load_${name} COMMAND random_functions load ${tag} ${name})
  set_tests_properties(save_${name} PROPERTIES FIXTURES_SETUP ${name} SKIP_RETURN_CODE 77)
  set_tests_properties(load_${name} PROPERTIES FIXTURES_REQUIRED ${name} SKIP_RETURN_CODE 77)
endfunction()

reprise_add_property_test(random_functions_cpu save cpu)
reprise_add_property_test(random_functions_gpu save gpu)
reprise_add_property_test(optimized_functions_cpu optimize cpu)
reprise_add_property_test(optimized_functions_gpu optimize gpu)
