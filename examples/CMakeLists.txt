# The tools and the benchmark read their command lines as the examples do.
add_library(reel_command STATIC common/command.c)
target_include_directories(reel_command PUBLIC .)
target_link_libraries(reel_command PUBLIC reel::reel)

file(GLOB shared CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} common/*.c)
list(REMOVE_ITEM shared common/command.c)
add_library(reel_training STATIC ${shared})
target_link_libraries(reel_training PUBLIC reel_command m)

add_custom_target(examples)
file(GLOB programs CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS programs)
  get_filename_component(example ${source} NAME_WE)
  add_executable(${example} ${source})
  add_dependencies(examples ${example})
  target_link_libraries(${example} PRIVATE reel_training)
endforeach()
