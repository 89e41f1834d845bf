# Times the loader beside a ResNet-18 step, on a folder of pictures.
add_executable(reel-bench-loader ${CMAKE_CURRENT_LIST_DIR}/loader.c)
target_link_libraries(reel-bench-loader PRIVATE reel_command)
