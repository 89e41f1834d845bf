# The helper program that parses HDF5 files. The library carries its bytes, so there is
# nothing to install or to find, however the library is linked and wherever it is moved.
file(GLOB core CONFIGURE_DEPENDS core/*.c)
add_executable(reel-hdf5-reader io/hdf5/program/main.c io/hdf5/program/read.c io/hdf5/protocol.c
               io/hdf5/session.c io/hdf5/types.c io/item.c tensor/types.c ${core})
target_include_directories(reel-hdf5-reader PRIVATE ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(reel-hdf5-reader PRIVATE PkgConfig::REEL_HDF5 Threads::Threads m)
set_target_properties(reel-hdf5-reader PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
# A sanitizer cannot work within the helper's limits on memory and files.
target_compile_options(reel-hdf5-reader PRIVATE -fno-sanitize=all)
target_link_options(reel-hdf5-reader PRIVATE -fno-sanitize=all -s)

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/hdf5_helper_image.c)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:reel-hdf5-reader> -DOUTPUT=${embedded} -P
          ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  DEPENDS reel-hdf5-reader ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  VERBATIM)
target_sources(reel_common PRIVATE ${embedded})
