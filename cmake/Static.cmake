# static/multiproc-exporter: the same objects as the plain program, linked so that they need nothing from the host.

# Debian has no static archive of these two.
file(GLOB_RECURSE sources ${MULTIPROC_STATIC_SOURCES}/prometheus-cpp/core/src/*.cc)
add_library(unarchived OBJECT EXCLUDE_FROM_ALL ${sources} ${MULTIPROC_STATIC_SOURCES}/fmt/src/format.cc)
target_include_directories(unarchived PRIVATE ${MULTIPROC_STATIC_SOURCES}/prometheus-cpp/core/src)
target_compile_options(unarchived PRIVATE -w)
set_target_properties(unarchived PROPERTIES UNITY_BUILD OFF)

pkg_check_modules(archives REQUIRED yaml-cpp libdeflate libcrypt re2 openssl ncursesw)
add_executable(static EXCLUDE_FROM_ALL src/main.cc src/static_start.cc $<TARGET_OBJECTS:modules>)
target_include_directories(static PRIVATE include)
target_link_directories(static PRIVATE ${archives_LIBRARY_DIRS})
list(JOIN archives_STATIC_LIBRARIES ",-l" libraries)
target_link_libraries(static PRIVATE unarchived -Wl,--start-group,-lboost_json,-lboost_url,-l${libraries},--end-group)
# scripts/package reads the map, to learn whose licences to include.
target_link_options(static PRIVATE -static-pie -Wl,--gc-sections -Wl,-Map=static/link.map)
set_target_properties(static PROPERTIES OUTPUT_NAME multiproc-exporter
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
