# libreel_cuda.so, which libreel loads on first use. It must need no symbol of libreel's.
file(GLOB host_sources CONFIGURE_DEPENDS *.c)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)

add_library(reel_cuda_headers INTERFACE)
target_include_directories(reel_cuda_headers INTERFACE ${PROJECT_SOURCE_DIR}/include .. ${interface_folder})
target_include_directories(reel_cuda_headers SYSTEM INTERFACE ${cuda_includes})

# The tests' emulator links the same host code.
add_library(reel_cuda_host OBJECT EXCLUDE_FROM_ALL ${host_sources})
target_link_libraries(reel_cuda_host PUBLIC reel_cuda_headers Threads::Threads m)
target_link_options(reel_cuda_host INTERFACE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_library(reel_cuda MODULE ${kernel_sources})
target_link_libraries(reel_cuda PRIVATE reel_cuda_host ${cuda_libraries})
if(REEL_WERROR)
  target_compile_options(reel_cuda PRIVATE -Werror=all-warnings)
endif()
if(REEL_SANITIZE)
  # The driver and the sanitizers want the same addresses, so such a build is for the emulator.
  set_target_properties(reel_cuda PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  target_link_options(reel_cuda PRIVATE LINKER:-z,defs)
endif()
