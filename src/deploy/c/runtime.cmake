# Embeds the files of runtime/ in the library, as the rows of a table for emit.c. This happens at
# configuration, so that the table is there for tools that compile nothing.
file(GLOB runtime CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/runtime/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${runtime})
set(rows "")
foreach(path IN LISTS runtime)
  get_filename_component(name ${path} NAME)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
  string(APPEND rows "{\"${name}\", (const char[]){${bytes}0}},\n")
endforeach()
file(GENERATE OUTPUT embedded/runtime_files.inc CONTENT "${rows}")
set_property(SOURCE deploy/c/emit.c PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/embedded)
