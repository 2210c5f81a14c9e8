/* Contexts that differ only in who calls: for the unwinder, and for the pass. */
#include "spray.h"

/* The store keeps each call from becoming a jump, and each function from being folded into its twin. */
static void *volatile latest[8];

APART static void *xmalloc(size_t size) {
    latest[0] = malloc(size);
    CHECK(latest[0]);
    return latest[0];
}

APART static void *new_object(void) { return latest[1] = xmalloc(SIZE); }

APART static void *session(void) { return latest[2] = malloc(SIZE); }
APART static void *packet(void) { return latest[3] = malloc(SIZE); }
APART static void *wrapped_session(void) { return latest[4] = new_object(); }
APART static void *wrapped_packet(void) { return latest[5] = new_object(); }
APART static void *grown_session(void) { return latest[6] = realloc(xmalloc(1), SIZE); }
APART static void *grown_packet(void) { return latest[7] = realloc(xmalloc(1), SIZE); }

int main(void) {
    loop(wrapped_packet, free);
    spray("direct", session, packet, free);
    spray("wrapped", wrapped_session, wrapped_packet, free);
    spray("grown", grown_session, grown_packet, free);
}
