// A wrapper in a file of its own. The tests link it in, and also build it as a shared library.
#include "recorder.h"

NOINLINE void *xmalloc(size_t size) {
    void *block = malloc(size);
    CHECK(block);
    return block;
}
