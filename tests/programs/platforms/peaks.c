// Repeats a peak of blocks of one size, and then rests. Where MADV_FREE is refused, the memory must be gone.
#include "../compat/gauge.h"

enum { PEAK = 128 * MIB };

int main(int count, char **arguments) {
    size_t size = strtoul(arguments[1], NULL, 0), blocks = PEAK / size;
    void **live = filled(blocks * sizeof *live);
    long before = resident();
    for (int peak = 0; peak < 4; peak++) {
        for (size_t i = 0; i < blocks; i++) live[i] = filled(size);
        CHECK(resident() - before > PEAK / 2);
        for (size_t i = 0; i < blocks; i++) free(live[i]);
    }
    AT_MOST(resident() - before, PEAK / 2);
}
