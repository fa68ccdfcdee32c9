# What `cmake --install` and CPack give, beside the library that runtime/api installs.

include(GNUInstallDirs)

# The programs look for the emulator at ../lib/emulator, whatever the system calls its library folder.
install(TARGETS kerf kerfc RUNTIME DESTINATION bin)
install(DIRECTORY "${CMAKE_BINARY_DIR}/lib/emulator" DESTINATION lib USE_SOURCE_PERMISSIONS)
install(DIRECTORY emulator/devices DESTINATION "${CMAKE_INSTALL_DATADIR}/kerf" FILES_MATCHING PATTERN "*.toml")
install(DIRECTORY docs TYPE DOC)
install(FILES README.md TYPE DOC)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_NAME kerf)
set(CPACK_STRIP_FILES ON)
include(CPack)

add_test(NAME package COMMAND "${PROJECT_SOURCE_DIR}/scripts/check_package.sh" "${PROJECT_BINARY_DIR}")
set_tests_properties(package PROPERTIES ENVIRONMENT "CUDA_HOME=${KERF_CUDA_ROOT}")
