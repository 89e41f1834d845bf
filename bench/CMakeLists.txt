add_executable(reel-bench main.c workloads.c)
target_link_libraries(reel-bench PRIVATE reel_command)
