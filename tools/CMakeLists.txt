add_executable(reel-replay replay/case.c replay/file.c replay/judge.c replay/main.c
               replay/operations.c)
target_link_libraries(reel-replay PRIVATE reel_command PkgConfig::HDF5 m)
