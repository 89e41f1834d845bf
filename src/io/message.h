// A message that is put together piece by piece. Free it with memory_free(message.items).
#ifndef IO_MESSAGE_H
#define IO_MESSAGE_H

#include "core/memory.h"

typedef VECTOR(char) Message;

// The status says only whether there was the memory. Once it has had any, the text ends with a NUL.
reel_status message_add(Message *message, const char *format, ...) REEL_PRINTF(2, 3);

#endif
