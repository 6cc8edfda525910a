# Two components: Programs, with every library that they load from outside the system's directories,
# and Development, for find_package(recon). The archive holds the first.
include(CMakePackageConfigHelpers)

set(programs recon)
if(TARGET recon-server)
  list(APPEND programs recon-server)
endif()
set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/recon")
install(TARGETS ${programs} RUNTIME DESTINATION bin COMPONENT Programs)
set_target_properties(recon_summary PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS recon_summary LIBRARY DESTINATION lib/recon COMPONENT Programs)
if(RECON_ENV)
  install(TARGETS recon_absent_fftw LIBRARY DESTINATION lib/recon COMPONENT Programs NAMELINK_SKIP)
endif()
install(FILES LICENSE README.md CHANGELOG.md DESTINATION share/doc/recon COMPONENT Programs)
install(DIRECTORY docs examples DESTINATION share/doc/recon COMPONENT Programs)
install(DIRECTORY proto/recon/v1 DESTINATION share/doc/recon/proto/recon COMPONENT Programs)
install(CODE "
  set(programs ${programs})
  set(summary \"$<TARGET_FILE:recon_summary>\")
  set(built \"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\")
  set(environment \"${RECON_ENV}\")" COMPONENT Programs)
install(SCRIPT cmake/bundle.cmake COMPONENT Programs)

foreach(name client common proto wire)
  set_target_properties(recon_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(recon_${name} PUBLIC cxx_std_20)
  install(TARGETS recon_${name} EXPORT recon ARCHIVE DESTINATION lib COMPONENT Development
          INCLUDES DESTINATION include include/recon)
endforeach()
install(FILES client/client.h client/connection.h DESTINATION include/recon/client
        COMPONENT Development)
install(FILES common/access.h common/reasons.h DESTINATION include/recon/common
        COMPONENT Development)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/recon/v1 DESTINATION include/recon
        COMPONENT Development FILES_MATCHING PATTERN *.h)
install(EXPORT recon NAMESPACE recon:: FILE recon-targets.cmake DESTINATION lib/cmake/recon
        COMPONENT Development)
configure_file(cmake/recon-config.cmake.in recon-config.cmake @ONLY)
write_basic_package_version_file(recon-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/recon-config.cmake
              ${PROJECT_BINARY_DIR}/recon-config-version.cmake
        DESTINATION lib/cmake/recon COMPONENT Development)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME recon-${PROJECT_VERSION}-linux-x86_64)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} recon Programs /)
include(CPack)
