#include "train/document.h"

#include "core/plain_text.h"
#include "io/file.h"

#include <float.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { MAX_NAME_BYTES = 1 << 16 };

static locale_t unicode;

static void open_unicode(void) {
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

// As enter_c_locale().
static locale_t enter_unicode(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_unicode);
    return uselocale(unicode);
}

static void add_bytes(Document *document, const char *bytes, size_t count) {
    if (!document->status) document->status = VECTOR_RESERVE(document->text, count + 1);
    if (document->status) return;
    memcpy(document->text.items + document->text.count, bytes, count);
    document->text.count += count;
    document->text.items[document->text.count] = '\0';
}

void document_add(Document *document, const char *format, ...) {
    if (document->status) return;
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    if (text)
        add_bytes(document, text, strlen(text));
    else
        document->status = REEL_ERROR_MEMORY;
    memory_free(text);
}

void document_add_number(Document *document, double number) {
    const locale_t before = enter_c_locale();
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) break;
    }
    uselocale(before);
    add_bytes(document, text, strlen(text));
}

double document_read_number(const char *text, char **end) {
    const locale_t before = enter_c_locale();
    const double number = strtod(text, end);
    uselocale(before);
    return number;
}

static reel_status finish(Document *document, reel_status status) {
    memory_free(document->text.items);
    *document = (Document){0};
    return status;
}

reel_status document_save(Document *document, const char *path) {
    reel_status status = document->status;
    if (!status) status = check_path(path);
    if (!status) status = file_replace(path, document->text.items, document->text.count);
    return finish(document, status);
}

reel_status document_print(Document *document, FILE *stream) {
    reel_status status = document->status;
    if (!status && !stream) status = fail(REEL_ERROR_ARGUMENT, "the stream is NULL");
    if (!status && (fputs(document->text.items, stream) == EOF || fflush(stream)))
        status = fail_system("write to the stream");
    return finish(document, status);
}

reel_status document_show(Document *document, FILE *stream) {
    if (!document->status && fputs(document->text.items, stream) != EOF) fflush(stream);
    return finish(document, document->status);
}

// ---- Users' text

// Besides control characters: what XML forbids, and what would reorder the text that follows.
static bool is_printable(wchar_t c) {
    const bool reorders = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    return !iswcntrl((wint_t)c) && !reorders && c != 0xFFFE && c != 0xFFFF && c <= 0x10FFFF;
}

static int add_printable(Document *document, const char *text, size_t length) {
    int width = 0;
    for (const char *end = text + length; text < end;) {
        wchar_t c = 0;
        const size_t bytes = mbrtowc(&c, text, (size_t)(end - text), &(mbstate_t){0});
        if (bytes <= length && is_printable(c)) {
            add_bytes(document, text, bytes);
            width += abs(wcwidth(c)); // -1 for a character newer than the C library
            text += bytes;
        } else {
            document_add(document, "\\x%02x", (unsigned char)*text++);
            width += 4;
        }
    }
    return width;
}

reel_status name_new(const char *text, Name *name) {
    if (!text) return fail(REEL_ERROR_ARGUMENT, "a name is NULL");
    const size_t length = strlen(text);
    if (length > MAX_NAME_BYTES)
        return fail(REEL_ERROR_ARGUMENT, "a name has %zu bytes, and the limit is %d", length,
                    MAX_NAME_BYTES);
    const locale_t before = enter_unicode();
    if (!unicode) return fail(REEL_ERROR_UNSUPPORTED, "names need the C library's locale C.UTF-8");
    Document document = {0};
    add_bytes(&document, "", 0);
    const int width = add_printable(&document, text, length);
    uselocale(before);
    if (document.status) return finish(&document, document.status);
    *name = (Name){document.text.items, width};
    return REEL_OK;
}

// Some spreadsheets split cells at a semicolon without regard to quotes, so a formula could also
// start after one.
void document_add_csv(Document *document, const char *text) {
    const char *quote = strpbrk(text, "\",; ") ? "\"" : "";
    document_add(document, "%s", quote);
    for (const char *c = text; *c; c++) {
        if ((c == text || c[-1] == ';') && strspn(c + strspn(c, " \""), "=+-@"))
            add_bytes(document, "'", 1);
        if (*c == '"') add_bytes(document, c, 1);
        add_bytes(document, c, 1);
    }
    document_add(document, "%s", quote);
}

void document_add_xml(Document *document, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            document_add(document, "&#%d;", *text);
        else
            add_bytes(document, text, 1);
    }
}

void document_start_svg(Document *document, double width, double height) {
    document_add(document,
                 "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f' "
                 "viewBox='0 0 %.0f %.0f' font-family='sans-serif' font-size='12' fill='#222'>\n"
                 "<rect width='100%%' height='100%%' fill='white'/>\n",
                 width, height, width, height);
}
