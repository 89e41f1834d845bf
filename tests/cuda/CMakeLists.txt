# What scripts/check-cuda needs to test the CUDA module without a GPU. None of it is installed.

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
if(NOT (REEL_NCCL_FOUND AND REEL_MPI))
  list(FILTER stand_ins EXCLUDE REGEX "/nccl\\.cpp$")
endif()
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-xc++;-O1;-g1;-fno-strict-aliasing")
# The stand-ins check their own bounds, and have whole convolutions to get through.
set_source_files_properties(${stand_ins} PROPERTIES COMPILE_OPTIONS "-O2;-g1;-fno-sanitize=all")

add_library(reel_cuda_emulated MODULE EXCLUDE_FROM_ALL ${kernels} ${stand_ins})
target_compile_features(reel_cuda_emulated PRIVATE cxx_std_17)
target_compile_options(reel_cuda_emulated PRIVATE -Wall -Wextra -Wno-unknown-pragmas -fvisibility=hidden
                       $<$<BOOL:${REEL_WERROR}>:-Werror>)
target_include_directories(reel_cuda_emulated BEFORE PRIVATE emulator)
target_link_libraries(reel_cuda_emulated PRIVATE reel_cuda_host)

# It is the NCCL module too, since that stand-in works on its streams.
if(REEL_NCCL_FOUND AND REEL_MPI)
  target_sources(reel_cuda_emulated PRIVATE ${PROJECT_SOURCE_DIR}/src/dist/nccl/module.c)
  target_include_directories(reel_cuda_emulated SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_compile_definitions(reel_cuda_emulated PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(reel_cuda_emulated PRIVATE PkgConfig::REEL_MPI)
endif()
