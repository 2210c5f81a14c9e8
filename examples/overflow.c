/* The classic off-by-one: no room for the string's terminator. glibc's malloc lets it pass. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    const char *name = "Ada Lovelace";
    char *copy = malloc(strlen(name));
    strcpy(copy, name);
    puts(copy);
    free(copy);
    return 0;
}
