# Enables CUDA and finds its libraries, or stops. Sets cuda_includes and cuda_libraries.
set(CMAKE_CUDA_COMPILER ${REEL_NVCC})
set(CMAKE_CUDA_ARCHITECTURES ${REEL_CUDA_ARCHITECTURES})
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
find_package(CUDAToolkit 12.5 REQUIRED)

find_path(CUDNN_INCLUDE_DIR cudnn_graph.h REQUIRED
          HINTS ${CUDNN_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 REQUIRED
             HINTS ${CUDNN_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR})

set(cuda_includes ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
# The runtime is static, so that its error state is not the program's.
set(cuda_libraries CUDA::cudart_static CUDA::cublas ${CUDNN_LIBRARY})
