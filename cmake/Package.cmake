# `cpack` makes the Debian package reel. The modules go in reel-cuda and reel-mpi, so that only
# those who want them need their libraries.
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "Reel's maintainers" CACHE STRING "The packages' Maintainer field")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_REEL_PACKAGE_NAME reel)

include(CPack)
cpack_add_component(reel DESCRIPTION "The libraries, their headers and the reel command.")
cpack_add_component(cuda DEPENDS reel DESCRIPTION "The modules for NVIDIA GPUs.")
cpack_add_component(mpi DEPENDS reel DESCRIPTION "The module for training across processes.")
