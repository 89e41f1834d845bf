#include "core/plain_text.h"

#include <fnmatch.h>
#include <pthread.h>

static locale_t c_locale;

// The C library keeps this one ready, so it takes no memory.
static void open_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

locale_t enter_c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_c_locale);
    return uselocale(c_locale);
}

bool pattern_matches(const char *pattern, const char *name, int flags) {
    const locale_t before = enter_c_locale();
    const bool matches = fnmatch(pattern, name, flags) == 0;
    uselocale(before);
    return matches;
}
