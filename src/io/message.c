#include "io/message.h"

#include <string.h>

reel_status message_add(Message *message, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    if (!text) return REEL_ERROR_MEMORY;
    const size_t length = strlen(text);
    const reel_status status = VECTOR_RESERVE(*message, length + 1);
    if (!status) {
        memcpy(message->items + message->count, text, length + 1);
        message->count += length;
    }
    memory_free(text);
    return status;
}
