# Sets REEL_CUDA_FOUND if the CUDA module can be built. CMake's own ways of finding CUDA stop at a
# broken toolkit, so they are first tried in a project of their own, which builds a small kernel.
set(REEL_CUDA AUTO CACHE STRING "Build the CUDA module: AUTO (if it can be built), ON or OFF")
set_property(CACHE REEL_CUDA PROPERTY STRINGS AUTO ON OFF)
set(REEL_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "GPUs to compile for, as CUDA_ARCHITECTURES")
option(REEL_NCCL "Build the NCCL module, if the CUDA module is built and NCCL is found" ON)
set(REEL_CUDA_FOUND OFF)
set(REEL_NCCL_FOUND OFF)
if(NOT REEL_CUDA)
  return()
endif()

find_program(REEL_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc
             HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(settings "${REEL_NVCC} ${REEL_CUDA_ARCHITECTURES} ${CUDNN_ROOT} ${CMAKE_CUDA_HOST_COMPILER}")
if(NOT REEL_NVCC)
  set(obstacle "nvcc was not found")
elseif(NOT settings STREQUAL REEL_CUDA_PROBED)
  set(probe ${PROJECT_BINARY_DIR}/cuda-probe)
  file(REMOVE_RECURSE ${probe})
  # A file, because a list does not survive as a command-line argument.
  foreach(name IN ITEMS REEL_NVCC REEL_CUDA_ARCHITECTURES CUDNN_ROOT CMAKE_CUDA_HOST_COMPILER
                        CMAKE_PREFIX_PATH)
    if(${name})
      file(APPEND ${probe}/settings.cmake "set(${name} [[${${name}}]] CACHE STRING \"\")\n")
    endif()
  endforeach()
  execute_process(COMMAND ${CMAKE_COMMAND} -C ${probe}/settings.cmake -G ${CMAKE_GENERATOR}
                          -S ${CMAKE_CURRENT_LIST_DIR}/cuda-probe -B ${probe}
                  RESULT_VARIABLE failed OUTPUT_FILE ${probe}/log ERROR_FILE ${probe}/log)
  if(failed)
    set(obstacle "it needs CUDA 12.5 and cuDNN 9.8 or newer, in working order: see ${probe}/log")
  else()
    set(REEL_CUDA_PROBED "${settings}" CACHE INTERNAL "")
  endif()
endif()

if(NOT DEFINED obstacle)
  include(${CMAKE_CURRENT_LIST_DIR}/CudaToolkit.cmake)
  set(REEL_CUDA_FOUND ON)
elseif(REEL_CUDA STREQUAL "AUTO")
  message(STATUS "The CUDA module is left out: ${obstacle}")
else()
  message(FATAL_ERROR "The CUDA module cannot be built: ${obstacle}")
endif()

if(REEL_CUDA_FOUND AND REEL_NCCL)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${NCCL_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR
               HINTS ${NCCL_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR})
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    set(REEL_NCCL_FOUND ON)
  else()
    message(STATUS "NCCL was not found (set NCCL_ROOT), so GPUs will exchange through host memory")
  endif()
endif()
