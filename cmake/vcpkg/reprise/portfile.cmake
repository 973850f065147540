# An overlay port, which packages the source tree that holds it.

get_filename_component(SOURCE_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(VCPKG_BUILD_TYPE release) # there is nothing to compile

# The same files are installed whatever these are; each user of the package chooses anew.
vcpkg_cmake_configure(SOURCE_PATH "${SOURCE_PATH}"
  OPTIONS -DREPRISE_WITH_CUDA=OFF -DREPRISE_WITH_BENCH=OFF -DREPRISE_BUILD_EXAMPLES=OFF
          -DREPRISE_BUILD_TRITON=OFF)
vcpkg_cmake_install()

file(RENAME "${CURRENT_PACKAGES_DIR}/share/reprise/LICENSE"
  "${CURRENT_PACKAGES_DIR}/share/reprise/copyright")
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/usage" DESTINATION "${CURRENT_PACKAGES_DIR}/share/reprise")
