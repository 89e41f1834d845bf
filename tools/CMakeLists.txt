if(REEL_HDF5)
  file(GLOB sources CONFIGURE_DEPENDS replay/*.c)
  add_executable(reel-replay ${sources})
  target_link_libraries(reel-replay PRIVATE reel_command PkgConfig::REEL_HDF5 m)
endif()

# The library has the target name "reel".
file(GLOB sources CONFIGURE_DEPENDS reel/*.c)
add_executable(reel-tool ${sources})
set_target_properties(reel-tool PROPERTIES OUTPUT_NAME reel)
target_link_libraries(reel-tool PRIVATE reel_command)
