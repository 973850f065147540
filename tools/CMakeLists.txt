# For .npz files. Static libraries come first, so that the command runs where they are missing.
find_path(REPRISE_MINIZIP_INCLUDE_DIR minizip/unzip.h)
find_library(REPRISE_MINIZIP NAMES libminizip.a minizip)
find_library(REPRISE_ZLIB NAMES libz.a z)
if(REPRISE_MINIZIP_INCLUDE_DIR AND REPRISE_MINIZIP AND REPRISE_ZLIB)
  add_library(reprise_zip INTERFACE IMPORTED GLOBAL)
  target_include_directories(reprise_zip INTERFACE ${REPRISE_MINIZIP_INCLUDE_DIR})
  target_link_libraries(reprise_zip INTERFACE ${REPRISE_MINIZIP} ${REPRISE_ZLIB})
endif()

# The command is slow to compile, and its only threads are the library's.
if(REPRISE_SANITIZE MATCHES thread)
  return()
endif()

if(NOT TARGET reprise_zip)
  message(WARNING "The reprise command is left out, since it needs minizip (libminizip-dev).")
  return()
endif()

reprise_add_program(reprise_command
  SOURCES commands.cpp main.cpp
  LIBRARIES reprise::bench reprise_zip)
set_target_properties(reprise_command PROPERTIES OUTPUT_NAME reprise)
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS REPRISE_VERSION="${PROJECT_VERSION}")

if(REPRISE_INSTALL)
  install(TARGETS reprise_command OPTIONAL) # the headers can be installed with nothing built
endif()

if(REPRISE_INSTALL AND REPRISE_BUILD_TESTS)
  set(staged ${CMAKE_CURRENT_BINARY_DIR}/staged)
  add_test(NAME install.copy COMMAND ${CMAKE_COMMAND} -E env DESTDIR=${staged}
    ${CMAKE_COMMAND} --install ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME install.run COMMAND ${staged}${CMAKE_INSTALL_FULL_BINDIR}/reprise --version)
  set_tests_properties(install.copy PROPERTIES FIXTURES_SETUP installed)
  set_tests_properties(install.run PROPERTIES FIXTURES_REQUIRED installed)
endif()
