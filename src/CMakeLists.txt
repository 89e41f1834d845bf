# libreel. Its objects are also gathered in reel_internals, through which tests reach inside.
add_library(reel_headers INTERFACE)
target_include_directories(reel_headers INTERFACE ${PROJECT_SOURCE_DIR}/include . ${interface_folder})
target_link_libraries(reel_headers INTERFACE reel_dependencies)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^(cuda|cpu/kernels|io/hdf5/program|dist/mpi/module|dist/nccl)/")
# A part that is switched off leaves only its missing.c, whose functions say so.
foreach(name IN LISTS REEL_PARTS)
  string(TOUPPER ${name} part)
  file(GLOB_RECURSE left_out CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
  list(FILTER left_out INCLUDE REGEX "(^|/)${name}/")
  if(REEL_${part})
    list(FILTER left_out INCLUDE REGEX "(^|/)missing\\.c$")
  else()
    list(FILTER left_out EXCLUDE REGEX "(^|/)missing\\.c$")
  endif()
  list(REMOVE_ITEM sources "" ${left_out})
endforeach()
add_library(reel_common OBJECT ${sources})
target_link_libraries(reel_common PRIVATE reel_headers)
# libFuzzer sees branches, though not the kernels', which it would slow. In the readers it also sees
# what is compared, and so learns their magic numbers.
if(REEL_FUZZ)
  target_compile_options(reel_common PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
  list(FILTER sources INCLUDE REGEX "^(io|data/files|deploy/onnx)/")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -fsanitize-coverage=trace-cmp)
endif()
set(objects $<TARGET_OBJECTS:reel_common>)

# The CPU kernels are compiled once for each instruction set.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(all_variants baseline avx2 avx512)
else()
  set(all_variants baseline)
endif()
set(REEL_CPU_VARIANTS "${all_variants}" CACHE STRING "Instruction sets to build CPU kernels for")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mprefer-vector-width=512)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS cpu/kernels/*.c)
foreach(variant IN LISTS REEL_CPU_VARIANTS)
  add_library(reel_${variant} OBJECT ${kernels})
  target_link_libraries(reel_${variant} PRIVATE reel_headers)
  target_compile_definitions(reel_${variant} PRIVATE CPU_VARIANT=${variant})
  # These let loops vectorise and multiply-adds fuse. None reorders a sum or drops a NaN.
  target_compile_options(reel_${variant} PRIVATE ${flags_${variant}} -ffp-contract=fast
                         -fno-math-errno -fno-trapping-math)
  target_compile_definitions(reel_common PRIVATE HAVE_VARIANT_${variant})
  list(APPEND objects $<TARGET_OBJECTS:reel_${variant}>)
endforeach()

add_library(reel SHARED ${objects})
add_library(reel::reel ALIAS reel)
set_target_properties(reel PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(reel PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(reel PRIVATE reel_dependencies)
# Pools, and threads that end, run the library's code after a dlclose.
target_link_options(reel PRIVATE LINKER:-z,nodelete)
if(NOT REEL_SANITIZE)
  target_link_options(reel PRIVATE LINKER:-z,defs)
endif()

# The static library is one object in which only the API is global, so that no inner name can clash
# with a program's.
add_custom_command(
  OUTPUT reel.o
  COMMAND ${CMAKE_LINKER} -r -o reel.o ${objects}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden reel.o
  DEPENDS ${objects}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(reel_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/reel.o)
add_library(reel::static ALIAS reel_static)
list(TRANSFORM REEL_CPU_VARIANTS PREPEND reel_ OUTPUT_VARIABLE kernel_targets)
add_dependencies(reel_static reel_common ${kernel_targets})
set_target_properties(reel_static PROPERTIES OUTPUT_NAME reel EXPORT_NAME static LINKER_LANGUAGE C
                      ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_include_directories(reel_static PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(reel_static PRIVATE $<BUILD_INTERFACE:reel_dependencies>)
foreach(flag IN LISTS dependency_flags)
  target_link_libraries(reel_static INTERFACE $<INSTALL_INTERFACE:${flag}>)
endforeach()

add_library(reel_internals STATIC EXCLUDE_FROM_ALL ${objects})
target_link_libraries(reel_internals PUBLIC reel_headers)

include(deploy/c/runtime.cmake)
if(REEL_HDF5)
  include(io/hdf5/program/program.cmake)
endif()
if(REEL_ONNX)
  include(deploy/onnx/onnx.cmake)
endif()
include(dist/modules.cmake)
if(REEL_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
