# libFuzzer targets: fuzz-NAME for each readers/NAME.c, and fuzz-api. Without REEL_FUZZ they are
# only described, for clang-tidy.
add_custom_target(fuzzers)

function(add_fuzzer name)
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL fuzz.c ${ARGN})
  target_include_directories(fuzz-${name} PRIVATE .)
  target_link_libraries(fuzz-${name} PRIVATE reel_internals)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz-${name})
endfunction()

file(GLOB readers CONFIGURE_DEPENDS readers/*.c)
foreach(source IN LISTS readers)
  get_filename_component(name ${source} NAME_WE)
  add_fuzzer(${name} ${source})
endforeach()

file(GLOB api CONFIGURE_DEPENDS api/*.c)
add_fuzzer(api ${api})
# It multiplies extreme sizes on purpose, and ignores the failures of what it prepares.
target_compile_options(fuzz-api PRIVATE -fwrapv -Wno-unused-result)
