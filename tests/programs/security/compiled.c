// Has OPTIONS compiled in, and overflows a block.
#include <stdlib.h>

const char *ravelin_options = OPTIONS;

int main(void) {
    char *p = malloc(10);
    p[10] = 0;
    free(p);
    return 0;
}
