# The tools and the benchmark read their command lines as the examples do.
add_library(reel_command STATIC common/command.c)
target_include_directories(reel_command PUBLIC .)
target_link_libraries(reel_command PUBLIC reel::reel)

add_library(reel_training STATIC common/checkpoint.c common/images.c common/options.c
            common/progress.c common/training.c)
target_link_libraries(reel_training PUBLIC reel_command)

foreach(example IN ITEMS mnist resnet)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE reel_training)
endforeach()
