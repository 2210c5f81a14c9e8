/* Links libravelin.a beside another Rust library, the maths library and the compiler's runtime. */
#include <errno.h>
#include <malloc.h>
#include <math.h>
#include <stdlib.h>

int survives_a_panic(void);

int main(void) {
    volatile double zero = 0;
    volatile unsigned __int128 wide = (unsigned __int128)21 << 64;
    char *block = malloc(21);
    /* Rust's own fmod would leave errno alone. */
    errno = 0;
    int right = isnan(fmod(1, zero)) && errno == EDOM && wide / (wide / 21) == malloc_usable_size(block);
    free(block);
    return !(right && survives_a_panic());
}
