find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base directory, checkouts share their objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers -fstack-protector-strong -fno-semantic-interposition
                    # Exact sums depend on each operation being rounded as written.
                    -ffp-contract=off)
add_link_options(-Wl,-z,relro,-z,now)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 raises these falsely inside std::string, std::optional and Asio's coroutines and fences.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-mismatched-new-delete -Wno-tsan)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # Later ones raise these falsely where a std::vector grows.
    add_compile_options(-Wno-array-bounds -Wno-stringop-overflow)
  endif()
  # In a unity build it takes every source file for a header.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(MULTIPROC_SANITIZE)
  add_compile_options(-fsanitize=${MULTIPROC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${MULTIPROC_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND MULTIPROC_SANITIZE STREQUAL "thread")
    # The static runtime's new and delete would clash with ours.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir OUTPUT_VARIABLE resources
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    add_link_options(-shared-libsan -Wl,-rpath,${resources}/lib/linux)
  endif()
endif()
if(MULTIPROC_FUZZERS)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
