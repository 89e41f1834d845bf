// The reel command: finds the sub-command, and reads its arguments.
#include "tool.h"

#include <getopt.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const Subcommand *const commands[] = {&inspect_command, &convert_command, &run_command,
                                             &export_command};

void usage_error(const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    complain(message);
    exit(EXIT_USAGE);
}

static void print_overview(FILE *stream) {
    fputs("usage: reel COMMAND [arguments]\n\n", stream);
    for (size_t i = 0; i < REEL_COUNT(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`reel COMMAND --help` says more, and `reel --version` gives the version.\n", stream);
}

static void print_help(const Subcommand *command) {
    printf("usage: reel %s %s [options]\n\n%s\n\n", command->name, command->operands,
           command->about);
    for (const Option *option = command->options; option->name; option++) {
        char form[64];
        snprintf(form, sizeof form, "--%s %s", option->name, option->value ? option->value : "");
        printf("  %-22s %s\n", form, option->help);
    }
    printf("  %-22s %s\n", "--help", "print this text");
}

// argv[0] is the sub-command's name.
static int run(const Subcommand *command, int argc, char **argv) {
    enum { HELP = 'h', FIRST_OPTION = 256 };
    struct option options[MAX_OPTIONS + 1] = {{"help", no_argument, NULL, HELP}};
    for (int i = 0; command->options[i].name; i++) {
        const Option *option = &command->options[i];
        options[i + 1] = (struct option){option->name, option->on ? no_argument : required_argument,
                                         NULL, FIRST_OPTION + i};
    }
    int found;
    while ((found = getopt_long(argc, argv, ":h", options, NULL)) >= FIRST_OPTION) {
        const Option *option = &command->options[found - FIRST_OPTION];
        if (option->on)
            *option->on = true;
        else if (option->text)
            *option->text = optarg;
        else if (option->list->count < MAX_REPEATS)
            option->list->items[option->list->count++] = optarg;
        else
            usage_error("--%s is given more than %d times", option->name, MAX_REPEATS);
    }
    if (found == HELP) {
        print_help(command);
        return EXIT_SUCCESS;
    }
    if (found != -1)
        usage_error("%s %s; see reel %s --help", argv[optind - 1],
                    found == ':' ? "needs a value" : "is not an option", command->name);
    if (argc - optind != command->operand_count)
        usage_error("%s takes %s; see reel %s --help", command->name, command->operands,
                    command->name);
    return command->run(argv + optind);
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < REEL_COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i]->name) == 0) return run(commands[i], argc - 1, argv + 1);
    }
    if (strcmp(argv[1], "--version") == 0)
        printf("reel %s\n", reel_version());
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_overview(stdout);
    else
        usage_error("\"%s\" is not a command; see reel --help", argv[1]);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); // as names in files are
    const int status = dispatch(argc, argv);
    return fflush(stdout) || ferror(stdout) ? complain("cannot write the output") : status;
}
