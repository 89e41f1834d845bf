# A project of a user's, which scripts/check-install builds: against an installed Reel, or with
# -DREPOSITORY=URL against one that it fetches.
cmake_minimum_required(VERSION 3.18)
project(outside LANGUAGES C)

if(NOT REPOSITORY)
  find_package(reel 0.1 REQUIRED)
else()
  include(FetchContent)
  FetchContent_Declare(reel GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  get_cmake_property(before CACHE_VARIABLES)
  FetchContent_MakeAvailable(reel)

  # What is left out here belongs to CMake's own modules.
  get_cmake_property(added CACHE_VARIABLES)
  list(REMOVE_ITEM added ${before})
  list(FILTER added EXCLUDE REGEX "REEL|^reel_|^(CMAKE_HAVE|FETCHCONTENT|FIND_PACKAGE|GIT|PKG_CONFIG)_")
  list(REMOVE_ITEM added prefix_result)
  if(added OR TARGET mnist OR CMAKE_C_STANDARD OR CMAKE_RUNTIME_OUTPUT_DIRECTORY)
    message(FATAL_ERROR "Reel has changed this project's settings. New in the cache: ${added}")
  endif()

  add_executable(missing missing.c)
  target_link_libraries(missing PRIVATE reel::reel)
endif()

add_executable(train-shared train.c)
target_link_libraries(train-shared PRIVATE reel::reel)
add_executable(train-static train.c)
target_link_libraries(train-static PRIVATE reel::static)
