# The libraries that Reel links, gathered in the target reel_dependencies, and the optional parts.
# The prefix REEL_ keeps what pkg-config puts in the cache apart from an including project's names.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(REEL_BLAS REQUIRED IMPORTED_TARGET openblas)

add_library(reel_dependencies INTERFACE)
target_link_libraries(reel_dependencies INTERFACE PkgConfig::REEL_BLAS Threads::Threads m
                      ${CMAKE_DL_LIBS})
# The same as linker flags, for whoever links the installed static library.
set(dependency_flags ${REEL_BLAS_LDFLAGS} -pthread -lm -ldl)

# A part is every folder under src/ that has its name, and needs the pkg-config modules given.
set(REEL_PARTS "")
macro(optional_part name purpose)
  string(TOUPPER ${name} part)
  list(APPEND REEL_PARTS ${name})
  option(REEL_${part} "${purpose}" ON)
  if(REEL_${part} AND NOT "${ARGN}" STREQUAL "")
    pkg_check_modules(REEL_${part} IMPORTED_TARGET ${ARGN})
    if(NOT REEL_${part}_FOUND)
      message(FATAL_ERROR "REEL_${part} (${purpose}) needs ${ARGN}. Install what is missing, as "
                          "scripts/install-packages does, or configure with -DREEL_${part}=OFF.")
    endif()
    if(NOT "${name}" STREQUAL "mpi") # only a module links that, and only a launched program loads it
      target_link_libraries(reel_dependencies INTERFACE PkgConfig::REEL_${part})
      list(APPEND dependency_flags ${REEL_${part}_LDFLAGS})
    endif()
  endif()
endmacro()

optional_part(images "JPEG and PNG pictures" libjpeg libpng)
optional_part(gzip "gzip-compressed data" zlib)
optional_part(hdf5 "checkpoints and other HDF5 files" hdf5>=1.10.2 libxxhash>=0.8)
optional_part(safetensors "safetensors weights" jansson)
optional_part(onnx "ONNX import and export" libprotobuf-c)
optional_part(mpi "training across processes" ompi-c>=4.0)
