include(GNUInstallDirs)

# The units name the program by its path, which is known only when installing: by --prefix, or by CPack.
install(CODE "
  set(BINDIR \"${CMAKE_INSTALL_BINDIR}\")
  cmake_path(ABSOLUTE_PATH BINDIR BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  foreach(unit multiproc-exporter.service multiproc-exporter@.service)
    file(READ \"${PROJECT_SOURCE_DIR}/systemd/\${unit}\" text)
    string(REPLACE /usr/bin/multiproc-exporter \"\${BINDIR}/multiproc-exporter\" text \"\${text}\")
    file(WRITE \"${PROJECT_BINARY_DIR}/units/\${unit}\" \"\${text}\")
  endforeach()
")

install(TARGETS multiproc-exporter)
install(FILES ${PROJECT_BINARY_DIR}/units/multiproc-exporter.service
              ${PROJECT_BINARY_DIR}/units/multiproc-exporter@.service
              systemd/multiproc-exporter.socket
              systemd/multiproc-restart-stalled@.service
              systemd/multiproc-restart-stalled@.timer
        DESTINATION lib/systemd/system)
install(FILES systemd/multiproc-exporter.sysusers DESTINATION lib/sysusers.d RENAME multiproc-exporter.conf)
install(FILES packaging/multiproc-exporter.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/completion.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME multiproc-exporter)
install(DIRECTORY config/ systemd/drop-ins DESTINATION ${CMAKE_INSTALL_DATADIR}/multiproc-exporter)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
# Only the package writes to /etc, as only dpkg keeps what an operator has put there.
install(FILES config/config.yaml DESTINATION /etc/multiproc-exporter COMPONENT etc EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};${PROJECT_NAME};Unspecified;/;${PROJECT_BINARY_DIR};${PROJECT_NAME};etc;/")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The multiproc-exporter maintainers")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Reads the files that prometheus_client writes in multiprocess mode, and serves\nthem to Prometheus for each rank and for the whole service.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "passwd, init-system-helpers")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS curl)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(file conffiles postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/${file})
endforeach()
include(CPack)
