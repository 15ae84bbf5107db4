include(GNUInstallDirs)
# The packages take this component, and the static program in place of the other.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME data)

# The units name the program by its path, which is known only when installing.
install(CODE "
  set(BINDIR \"${CMAKE_INSTALL_BINDIR}\")
  cmake_path(ABSOLUTE_PATH BINDIR BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  string(RANDOM unique)
  set(scratch \"${PROJECT_BINARY_DIR}/units-\${unique}\")
  foreach(unit multiproc-exporter.service multiproc-exporter@.service)
    file(READ \"${PROJECT_SOURCE_DIR}/systemd/\${unit}\" text)
    string(REPLACE /usr/bin/multiproc-exporter \"\${BINDIR}/multiproc-exporter\" text \"\${text}\")
    file(WRITE \"\${scratch}/\${unit}\" \"\${text}\")
    file(INSTALL \"\${scratch}/\${unit}\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/lib/systemd/system\")
  endforeach()
  file(REMOVE_RECURSE \"\${scratch}\")
")

install(TARGETS multiproc-exporter COMPONENT program)
install(FILES systemd/multiproc-exporter.socket
              systemd/multiproc-restart-stalled@.service
              systemd/multiproc-restart-stalled@.timer
        DESTINATION lib/systemd/system)
install(FILES systemd/multiproc-exporter.sysusers DESTINATION lib/sysusers.d RENAME multiproc-exporter.conf)
install(FILES packaging/multiproc-exporter.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/completion.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME multiproc-exporter)
install(DIRECTORY config/ systemd/drop-ins DESTINATION ${CMAKE_INSTALL_DATADIR}/multiproc-exporter)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
file(GLOB notes CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*/README.md)
foreach(note IN LISTS notes)
  cmake_path(GET note PARENT_PATH folder)
  install(FILES ${note} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${folder})
endforeach()
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
