/* Tokens that the program gives itself. */
#include <errno.h>
#include <malloc.h>
#include <ravelin.h>

#include "spray.h"

APART static void *wrapper(uint64_t token) { return ravelin_typed_calloc(1, SIZE, token); }

static void *session(void) { return ravelin_typed_malloc(SIZE, 0); }
static void *packet(void) { return ravelin_typed_malloc(SIZE, 1); }
static void *wrapped_session(void) { return wrapper(2); }
static void *wrapped_packet(void) { return wrapper(3); }
static void *grown_session(void) { return ravelin_typed_realloc(ravelin_typed_malloc(1, 4), SIZE, 5); }
static void *grown_packet(void) { return ravelin_typed_realloc(ravelin_typed_malloc(1, 4), SIZE, 6); }

int main(void) {
    char *text = ravelin_typed_aligned_alloc(256, 6, 7);
    CHECK((uintptr_t)text % 256 == 0 && malloc_usable_size(text) == 6);
    strcpy(text, "typed");
    CHECK(!ravelin_typed_realloc(text, SIZE_MAX, 7) && errno == ENOMEM);
    text = ravelin_typed_realloc(text, 3 << 20, 7);
    CHECK(strcmp(text, "typed") == 0 && !ravelin_typed_realloc(text, 0, 7));
    CHECK(!ravelin_typed_calloc(SIZE_MAX / 2, 3, 7));
    CHECK(!ravelin_typed_aligned_alloc(SIZE_MAX, 1, 7) && errno == EINVAL);

    loop(packet, free);
    spray("direct", session, packet, free);
    spray("wrapped", wrapped_session, wrapped_packet, free);
    spray("grown", grown_session, grown_packet, free);
}
