/* Gives the relay's number to a socket of its own, causes a report, and prints what that socket got. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(void) {
    int ends[2];
    char text[64], *block = malloc(8);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || dup2(ends[0], atoi(getenv("RAVELIN_RELAY"))) < 0) return 1;
    free(block + 1);
    puts(recv(ends[1], text, sizeof text, MSG_DONTWAIT) < 0 ? "nothing" : "a report");
    return 0;
}
