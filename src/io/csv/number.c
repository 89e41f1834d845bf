#include "io/csv/number.h"

#include "io/ascii.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A double holds any integer of EXACT_DIGITS. "%f" prints the largest in 316 bytes.
enum { EXACT_DIGITS = 15, MAX_NUMBER_BYTES = 400 };

static Number read_word(Cell cell) {
    // By case, since Na and None are names too.
    if (!cell.length || cell_is_among(cell, "NA,N/A,n/a,#N/A,<NA>,NULL,null,?,-,.,", false) ||
        cell_is_among(cell, "nan,-nan,", true))
        return (Number){CELL_MISSING, NAN};
    if (cell_is_among(cell, "inf,+inf,-inf,infinity,-infinity,", true))
        return (Number){CELL_INFINITE, *cell.text == '-' ? -INFINITY : INFINITY};
    if (cell_is_among(cell, "true,false,", true))
        return (Number){CELL_NUMBER, ascii_lower(*cell.text) == 't'};
    return (Number){CELL_TEXT};
}

static int count_digits(Cell cell, int from) {
    int end = from;
    while (end < cell.length && ascii_is_digit(cell.text[end])) end++;
    return end - from;
}

Number cell_number(Cell cell, locale_t plain) {
    const int sign = cell.length && (*cell.text == '-' || *cell.text == '+');
    const int whole = count_digits(cell, sign), end = sign + whole;
    if (whole && whole <= EXACT_DIGITS && end == cell.length) {
        int64_t value = 0;
        for (int i = sign; i < end; i++) value = value * 10 + cell.text[i] - '0';
        return (Number){CELL_NUMBER, *cell.text == '-' ? -(double)value : (double)value};
    }
    const bool marked = end < cell.length && (cell.text[end] == '.' || cell.text[end] == ',');
    const int fraction = marked ? count_digits(cell, end + 1) : 0;
    if (!whole && !fraction) return read_word(cell);
    const int rest = end + marked + fraction;
    if (cell.length > MAX_NUMBER_BYTES ||
        (rest < cell.length && ascii_lower(cell.text[rest]) != 'e'))
        return (Number){CELL_TEXT};

    char copy[MAX_NUMBER_BYTES + 1], *stop;
    memcpy(copy, cell.text, (size_t)cell.length);
    copy[cell.length] = 0;
    Number number = {CELL_NUMBER};
    if (marked) {
        number.mark = copy[end];
        number.may_group =
            whole >= 1 && whole <= 3 && copy[sign] != '0' && fraction == 3 && rest == cell.length;
        copy[end] = '.';
    }
    number.value = strtod_l(copy, &stop, plain);
    return *stop ? (Number){CELL_TEXT} : number;
}
