/* A C harness with a planted bug: a name that starts with "__" loses its terminator's room, and is never freed. */
#include <ravelin.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

char *reserved_name;

static int intern(const uint8_t *data, size_t size) {
    int is_reserved = size > 2 && data[0] == '_' && data[1] == '_';
    char *name = malloc(is_reserved ? size : size + 1);
    memcpy(name, data, size);
    name[size] = '\0';
    if (is_reserved)
        reserved_name = name;
    else
        free(name);
    return 0;
}

RAVELIN_FUZZ_TARGET(intern);
