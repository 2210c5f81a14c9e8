/* A shared library that knows nothing of Ravelin, and forgets the NUL when `careless`. */
#include <stdlib.h>
#include <string.h>

char *greeting(const char *name, int careless) {
    char *text = malloc(strlen("hello ") + strlen(name) + !careless);
    return strcat(strcpy(text, "hello "), name);
}

void discard(char *text) { free(text); }
