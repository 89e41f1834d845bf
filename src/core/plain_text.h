// Text that is the same whatever locale the host has set.
#ifndef CORE_PLAIN_TEXT_H
#define CORE_PLAIN_TEXT_H

#include <locale.h>
#include <stdbool.h>

// Puts this thread alone in the C locale, and returns the one to go back to with uselocale().
locale_t enter_c_locale(void);

// fnmatch() in the C locale, where a range such as [a-c] is one of bytes.
bool pattern_matches(const char *pattern, const char *name, int flags);

#endif
