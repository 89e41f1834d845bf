# What `cmake --install` installs. Its paths are relative to each other, so the prefix can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME reel)

install(TARGETS reel reel_static EXPORT reel INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/reel TYPE INCLUDE)

if(TARGET reel-tool)
  file(RELATIVE_PATH to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET reel-tool APPEND PROPERTY INSTALL_RPATH $ORIGIN/${to_lib})
  install(TARGETS reel-tool)
endif()

# The library looks for its modules beside itself. They keep the paths of what they link, which is
# often outside the system's folders.
function(install_module target component)
  if(TARGET ${target} AND NOT REEL_SANITIZE)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${component})
  endif()
endfunction()
install_module(reel_cuda cuda)
install_module(reel_nccl cuda)
install_module(reel_mpi mpi)

# For find_package(reel).
set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/reel)
install(EXPORT reel NAMESPACE reel:: FILE reelConfig.cmake DESTINATION ${folder})
write_basic_package_version_file(reelConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/reelConfigVersion.cmake DESTINATION ${folder})

# For pkg-config. With Requires.private, the shared library's users too would need every
# dependency's development package.
file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN dependency_flags " " private_flags)
configure_file(${CMAKE_CURRENT_LIST_DIR}/reel.pc.in reel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/reel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
