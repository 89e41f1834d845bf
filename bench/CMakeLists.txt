add_executable(reel-bench main.c workloads.c)
target_link_libraries(reel-bench PRIVATE reel_command)

add_executable(reel-bench-export export.c workloads.c)
target_link_libraries(reel-bench-export PRIVATE reel_command)
