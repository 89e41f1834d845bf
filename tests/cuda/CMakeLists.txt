# What scripts/check-cuda needs to test the CUDA module without a GPU. None of it is installed.

# reel-tests holds the library itself, and so looks for the module beside itself.
if(NOT REEL_SANITIZE)
  file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  file(CREATE_LINK ../lib/libreel_cuda.so ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/libreel_cuda.so SYMBOLIC)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(module ${PROJECT_SOURCE_DIR}/src/cuda)

add_executable(cuda-planner EXCLUDE_FROM_ALL planner/planner.c ${module}/plan.c)
target_link_libraries(cuda-planner PRIVATE reel_cuda_headers reel ${CUDNN_LIBRARY})

# The emulator switches between a block's threads in assembly.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()
enable_language(CXX)
file(GLOB kernels CONFIGURE_DEPENDS ${module}/kernels/*.cu)
file(GLOB stand_ins CONFIGURE_DEPENDS emulator/*.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-xc++;-O1;-g1;-fno-strict-aliasing")
# The stand-ins check their own bounds, and have whole convolutions to get through.
set_source_files_properties(${stand_ins} PROPERTIES COMPILE_OPTIONS "-O2;-g1;-fno-sanitize=all")

add_library(reel_cuda_emulated MODULE EXCLUDE_FROM_ALL ${kernels} ${stand_ins})
target_compile_features(reel_cuda_emulated PRIVATE cxx_std_17)
target_compile_options(reel_cuda_emulated PRIVATE -Wall -Wextra -Wno-unknown-pragmas -fvisibility=hidden
                       $<$<BOOL:${REEL_WERROR}>:-Werror>)
target_include_directories(reel_cuda_emulated BEFORE PRIVATE emulator)
target_link_libraries(reel_cuda_emulated PRIVATE reel_cuda_host)
