/* Calls no allocation function itself, so a linker is tempted to leave Ravelin out. */
#include <ravelin.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    static char text[] = "a line that is longer than the buffer\n";
    size_t size = sizeof "short";
    char *line = strdup("short");
    line[size] = 'x';
    /* Reallocates the damaged block. */
    return getline(&line, &size, fmemopen(text, sizeof text, "r")) < 0;
}
