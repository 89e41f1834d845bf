#include "command.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

static reel_group job;

REEL_PRINTF(1, 0) static const char *message_of(const char *format, va_list arguments) {
    static char *message;
    return vasprintf(&message, format, arguments) < 0 ? "out of memory" : message;
}

void die(const char *format, ...) {
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    const char *message = message_of(format, arguments);
    va_end(arguments);
    reel_group_abort(job, message);
    errx(EXIT_FAILURE, "%s", message);
}

reel_group join_job(const reel_group_config *config, reel_device *device) {
    job = reel_group_new(config);
    must(reel_check(job));
    must(reel_group_device(job, device));
    if (reel_group_rank(job) > 0 && !freopen("/dev/null", "w", stdout)) die("cannot keep quiet");
    return job;
}

void must(reel_status status) {
    if (status) die("%s", reel_last_error());
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

REEL_PRINTF(2, 3) _Noreturn static void refuse(const Command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = message_of(format, arguments);
    va_end(arguments);
    if (command->refuse) command->refuse(message);
    die("%s", message);
}

static const char *name_of(const Command *command) {
    return command->name ? command->name : program_invocation_short_name;
}

static void print_flag(const Flag *flag) {
    char form[64];
    snprintf(form, sizeof form, "--%s %s", flag->name, flag->value ? flag->value : "");
    printf("  %-22s %s\n", form, flag->help);
}

static void print_help(const Command *command) {
    printf("usage: %s", name_of(command));
    if (command->operand) printf(" %s", command->operand);
    printf(" [flags]\n\n%s\n\n", command->about);
    for (size_t i = 0; i < command->flag_count; i++) print_flag(&command->flags[i]);
    print_flag(&(Flag){"help", NULL, "print this text"});
}

static void set_number(const Command *command, const Flag *flag, const char *text) {
    char *end;
    bool in_range;
    errno = 0;
    if (flag->integer) {
        *flag->integer = strtoll(text, &end, 10);
        in_range = *flag->integer >= flag->min && *flag->integer <= flag->max;
    } else {
        *flag->real = strtod(text, &end);
        in_range = *flag->real >= (double)flag->min && *flag->real <= (double)flag->max;
    }
    if (errno || *end || !in_range || isspace((unsigned char)*text))
        refuse(command, "--%s takes a %s from %" PRId64 " to %" PRId64 ", not \"%s\"", flag->name,
               flag->integer ? "whole number" : "number", flag->min, flag->max, text);
}

static void set_flag(const Command *command, const Flag *flag, const char *text) {
    if (flag->on) {
        *flag->on = true;
    } else if (!*text) {
        refuse(command, "--%s was given an empty value", flag->name);
    } else if (flag->text) {
        *flag->text = text;
    } else if (flag->list) {
        if (flag->list->count == MAX_REPEATS)
            refuse(command, "--%s is given more than %d times", flag->name, MAX_REPEATS);
        flag->list->items[flag->list->count++] = text;
    } else if (flag->device) {
        if (reel_device_parse(text, flag->device) || reel_device_status(*flag->device))
            refuse(command, "%s", reel_last_error());
    } else {
        set_number(command, flag, text);
    }
}

const char *parse_command(int argc, char **argv, const Command *command) {
    enum { MAX_FLAGS = 62, HELP = 'h', FIRST_FLAG = 256 };
    if (command->flag_count > MAX_FLAGS) die("a program can have at most %d flags", MAX_FLAGS);
    struct option options[MAX_FLAGS + 2] = {0}; // then --help, and zeros to end the list
    for (size_t i = 0; i < command->flag_count; i++) {
        const Flag *flag = &command->flags[i];
        options[i] = (struct option){flag->name, flag->on ? no_argument : required_argument, NULL,
                                     FIRST_FLAG + (int)i};
    }
    options[command->flag_count] = (struct option){"help", no_argument, NULL, HELP};

    int found;
    while ((found = getopt_long(argc, argv, ":h", options, NULL)) >= FIRST_FLAG)
        set_flag(command, &command->flags[found - FIRST_FLAG], optarg);
    if (found == HELP) {
        print_help(command);
        exit(EXIT_SUCCESS);
    }
    const char *name = name_of(command);
    if (found == ':') refuse(command, "%s needs a value; see %s --help", argv[optind - 1], name);
    if (found != -1) {
        // Within a word such as -xy, getopt_long has not moved on yet.
        const bool is_letter = optopt && optopt != HELP && optopt < FIRST_FLAG;
        refuse(command, "%s is not one of the flags; see %s --help",
               is_letter ? (char[]){'-', (char)optopt, '\0'} : argv[optind - 1], name);
    }

    if (command->rest) {
        *command->rest = &argv[optind];
        return NULL;
    }
    const char *operand = NULL;
    if (command->operand) {
        if (optind == argc) refuse(command, "%s is missing; see %s --help", command->operand, name);
        operand = argv[optind++];
    }
    if (optind < argc)
        refuse(command, "unexpected argument \"%s\"; see %s --help", argv[optind], name);
    return operand;
}
