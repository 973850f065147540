# The headers, the sources of reprise::compiled, and the CMake package. Nothing in them names the
# prefix, so it may be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package ${CMAKE_INSTALL_DATADIR}/reprise/cmake)
configure_package_config_file(cmake/reprise-config.cmake.in package/reprise-config.cmake
  INSTALL_DESTINATION ${package}
  PATH_VARS CMAKE_INSTALL_INCLUDEDIR
  NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/reprise-config-version.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(DIRECTORY include/reprise TYPE INCLUDE)
install(DIRECTORY src DESTINATION ${CMAKE_INSTALL_DATADIR}/reprise)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package})
install(FILES cmake/library.cmake cmake/options.cmake DESTINATION ${package})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/reprise)
