# One program, reel-tests, holds a Check suite for each FOLDER/NAME_test.c, called FOLDER/NAME.
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^cuda/(emulator|planner)/")
set(REEL_TEST_SUITES "" CACHE STRING "Build only the suites that match this regular expression")
set(suites "")
set(folders "")
foreach(source IN LISTS sources)
  if(source MATCHES "^([a-z_]+)/([a-z_0-9]+)_test\\.c$")
    set(folder ${CMAKE_MATCH_1})
    set(name ${CMAKE_MATCH_2})
    if(REEL_TEST_SUITES AND NOT "${folder}/${name}" MATCHES "${REEL_TEST_SUITES}")
      list(REMOVE_ITEM sources ${source})
      continue()
    endif()
    set(function ${folder}_${name}_tests)
    set_property(SOURCE ${source} PROPERTY COMPILE_DEFINITIONS SUITE_FUNCTION=${function})
    string(APPEND suites "SUITE(\"${folder}/${name}\", ${function})\n")
    list(APPEND folders ${folder})
  endif()
endforeach()
file(GENERATE OUTPUT suites.inc CONTENT "${suites}")

add_executable(reel-tests ${sources})
target_include_directories(reel-tests PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(reel-tests PRIVATE TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
# Nothing else draws in the tables of kernels that a back end refers to weakly.
target_link_libraries(reel-tests PRIVATE -Wl,--whole-archive reel_internals -Wl,--no-whole-archive
                      PkgConfig::CHECK)
if("programs" IN_LIST folders)
  add_dependencies(reel-tests examples reel-replay reel-bench reel-tool)
endif()
# Check's macros pass a spare argument to their formats. Tests need not be fast, only quick to build.
target_compile_options(reel-tests PRIVATE -O1 -Wno-format-extra-args)

list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  add_test(NAME ${folder} COMMAND reel-tests ${folder}/)
endforeach()

if(REEL_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
