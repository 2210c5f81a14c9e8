/* A library to load and unload. FRAME gives each build other unwind rules at the same addresses. */
#include <stdlib.h>

void *make(size_t size) {
    void *volatile frame[FRAME];
    frame[0] = malloc(size);
    return frame[0];
}
