# Times the CPU's products and convolutions one by one. It reaches inside the library, so it is
# built only on request: cmake --build build --target reel-bench-kernels
add_executable(reel-bench-kernels EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/kernels.c)
target_link_libraries(reel-bench-kernels PRIVATE reel_internals)
