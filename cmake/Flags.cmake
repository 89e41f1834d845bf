# Compiler settings for everything in the project.
add_compile_definitions(_GNU_SOURCE)
# An including project that has chosen no build type still wants fast kernels.
add_compile_options($<$<CONFIG:>:-O3>)

# Leaving fields out of an initialiser is how configs take their defaults.
set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes
    -Wmissing-prototypes -Wformat=2 -Wundef -Wvla -Wcast-qual -Wno-missing-field-initializers)
if(REEL_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${warnings}>")

if(REEL_SANITIZE)
  set(sanitize -fsanitize=${REEL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitize}>")
  add_link_options(-fsanitize=${REEL_SANITIZE})
endif()
