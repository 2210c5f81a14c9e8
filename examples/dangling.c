/* Reads a block after freeing it. docs/trap.md shows how to catch that. */
#include <stdlib.h>

struct order {
    long id;
    long amount;
};

int main(void) {
    struct order *volatile order = calloc(1, sizeof *order);
    if (!order) return 1;
    free(order);
    // cppcheck-suppress deallocuse
    return order->amount != 0;
}
