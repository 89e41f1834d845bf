# The library and its modules share structs, so each has a hash of the headers that define them
# built in, and a module from another build is refused. Changing one of them configures again.
file(GLOB shared_headers CONFIGURE_DEPENDS include/reel/*.h src/core/*.h src/tensor/*.h
     src/tensor/*.inc src/dist/transports.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_headers})
set(interface_hash "")
foreach(header IN LISTS shared_headers)
  file(SHA256 ${header} header_hash)
  string(SHA256 interface_hash "${interface_hash}${header_hash}")
endforeach()
string(SUBSTRING ${interface_hash} 0 16 interface_hash)

set(interface_folder ${PROJECT_BINARY_DIR}/interface)
file(CONFIGURE OUTPUT ${interface_folder}/interface_hash.h CONTENT
     "#define INTERFACE_HASH UINT64_C(0x${interface_hash})\n")
