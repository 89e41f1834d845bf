// SANITIZED is 1 in a build with AddressSanitizer or ThreadSanitizer, where the allocators cache
// nothing.
#ifndef CORE_SANITIZER_H
#define CORE_SANITIZER_H

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

#endif
