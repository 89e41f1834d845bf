# The libraries that Reel links, gathered in the target reel_dependencies.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5>=1.10.2)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash>=0.8)

add_library(reel_dependencies INTERFACE)
target_link_libraries(reel_dependencies INTERFACE PkgConfig::OPENBLAS PkgConfig::HDF5
                      PkgConfig::ZLIB PkgConfig::XXHASH Threads::Threads m ${CMAKE_DL_LIBS})
