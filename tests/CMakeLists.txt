# One program, reel-tests, holds a Check suite for each FOLDER/NAME_test.c, called FOLDER/NAME.
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^cuda/(emulator|planner)/")
set(suites "")
set(folders "")
foreach(source IN LISTS sources)
  if(source MATCHES "^([a-z_]+)/([a-z_0-9]+)_test\\.c$")
    set(function ${CMAKE_MATCH_1}_${CMAKE_MATCH_2}_tests)
    set_property(SOURCE ${source} PROPERTY COMPILE_DEFINITIONS SUITE_FUNCTION=${function})
    string(APPEND suites "SUITE(\"${CMAKE_MATCH_1}/${CMAKE_MATCH_2}\", ${function})\n")
    list(APPEND folders ${CMAKE_MATCH_1})
  endif()
endforeach()
file(GENERATE OUTPUT suites.inc CONTENT "${suites}")

add_executable(reel-tests ${sources})
target_include_directories(reel-tests PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(reel-tests PRIVATE TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(reel-tests PRIVATE reel_internals PkgConfig::CHECK)
add_dependencies(reel-tests mnist resnet reel-replay reel-bench)
# Check's macros pass a spare argument to their formats. Tests need not be fast, only quick to build.
target_compile_options(reel-tests PRIVATE -O1 -Wno-format-extra-args)

list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  add_test(NAME ${folder} COMMAND reel-tests ${folder}/)
endforeach()

if(REEL_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
