file(GLOB cases CONFIGURE_DEPENDS *_bench.cpp *_bench.cu)
reprise_add_program(reprise_bench
  SOURCES main.cpp ${cases}
  LIBRARIES reprise::bench reprise::blas reprise::recorder)

reprise_add_program(reprise_load_times EXCLUDE_FROM_ALL SOURCES load_times.cpp)
reprise_add_program(reprise_compile_scaling EXCLUDE_FROM_ALL SOURCES compile_scaling.cpp)
if(REPRISE_WITH_CUDA)
  reprise_add_program(reprise_large_weights EXCLUDE_FROM_ALL SOURCES large_weights.cpp)
  reprise_add_program(reprise_model_calls EXCLUDE_FROM_ALL SOURCES optimize/calls.cpp)
  reprise_add_program(reprise_loops EXCLUDE_FROM_ALL SOURCES loops.cu)
  reprise_add_program(reprise_serving EXCLUDE_FROM_ALL SOURCES serving.cpp)
endif()
