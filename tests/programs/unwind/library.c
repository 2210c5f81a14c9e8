/* Frames for the unwinder to cross. Each function calls `back(argument)`. */
#include <alloca.h>
#include <stddef.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifndef FRAME_BYTES
#define FRAME_BYTES 1024
#endif

typedef void callback(void *);

/* Builds with different FRAME_BYTES have their code at the same offsets. */
void fixed_frame(callback *back, void *argument) {
    volatile char frame[FRAME_BYTES];
    frame[0] = 0;
    back(argument);
    (void)frame[0];
}

/* Only the frame pointer finds the top of this frame, several pages up. */
void variable_frame(callback *back, void *argument) {
    volatile size_t size = 20000;
    volatile char *frame = alloca(size);
    frame[0] = 0;
    back(argument);
    (void)frame[0];
}

/* Runs on a 64 KiB stack that ends at an unreadable page. */
void coroutine(callback *back, void *argument) {
    const size_t size = 65536;
    char *stack = mmap(NULL, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + size, size, PROT_READ | PROT_WRITE);
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack + size, .ss_size = size};
    inner.uc_link = &outer;
    makecontext(&inner, (void (*)(void))fixed_frame, 2, back, argument);
    swapcontext(&outer, &inner);
    munmap(stack, 3 * size);
}
