# libreel. Its objects are also gathered in reel_internals, through which tests reach inside.
add_library(reel_headers INTERFACE)
target_include_directories(reel_headers INTERFACE ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(reel_headers INTERFACE reel_dependencies)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/src/(cuda|cpu/kernels)/")
add_library(reel_common OBJECT ${sources})
target_link_libraries(reel_common PRIVATE reel_headers)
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
target_include_directories(reel PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(reel PRIVATE reel_dependencies)

add_library(reel_internals STATIC EXCLUDE_FROM_ALL ${objects})
target_link_libraries(reel_internals PUBLIC reel_headers)

if(REEL_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
