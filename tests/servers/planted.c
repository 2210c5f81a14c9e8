/* Preloaded into a server: gives it a heap overflow on each request for /bug. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static void copy_method_without_room(const char *request) {
    char *method = malloc(3);
    for (int i = 0; i < 4; i++) method[i] = request[i];
    /* A canary's first byte may be anything. */
    method[4] ^= 1;
    free(method);
}

ssize_t recv(int socket, void *buffer, size_t size, int flags) {
    ssize_t length = recvfrom(socket, buffer, size, flags, NULL, NULL);
    if (length >= 8 && memcmp(buffer, "GET /bug", 8) == 0) copy_method_without_room(buffer);
    return length;
}
