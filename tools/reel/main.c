// The reel command: finds the sub-command, and reads its arguments.
#include "tool.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const Subcommand *const commands[] = {&inspect_command, &convert_command, &run_command,
                                             &export_command};

_Noreturn static void refuse(const char *message) {
    complain(message);
    exit(EXIT_USAGE);
}

void usage_error(const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    refuse(message);
}

static void print_overview(FILE *stream) {
    fputs("usage: reel COMMAND [arguments]\n\n", stream);
    for (size_t i = 0; i < REEL_COUNT(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`reel COMMAND --help` says more, and `reel --version` gives the version.\n", stream);
}

// argv[0] is the sub-command's name.
static int run(const Subcommand *chosen, int argc, char **argv) {
    char name[32], **operands;
    snprintf(name, sizeof name, "reel %s", chosen->name);
    Command command = {chosen->about,     chosen->operands, chosen->options,
                       .rest = &operands, .name = name,     .refuse = refuse};
    while (chosen->options[command.flag_count].name) command.flag_count++;
    parse_command(argc, argv, &command);
    if (argv + argc - operands != chosen->operand_count)
        usage_error("%s takes %s; see %s --help", chosen->name, chosen->operands, name);
    return chosen->run(operands);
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
