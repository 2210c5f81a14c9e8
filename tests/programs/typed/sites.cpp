// Contexts behind `operator new` and a container.
#include <vector>

#include "spray.h"

struct Session {
    long words[SIZE / sizeof(long)];
};
struct Packet {
    char bytes[SIZE];
};

static void *volatile latest[4];

template <class T> APART static void *from_allocator() { return latest[0] = std::allocator<T>().allocate(1); }

APART static void *session() { return latest[0] = new Session; }
APART static void *packet() { return latest[1] = new Packet; }
APART static void *allocated_session() { return latest[2] = from_allocator<Session>(); }
APART static void *allocated_packet() { return latest[3] = from_allocator<Packet>(); }

static void release(void *object) { operator delete(object); }

int main() {
    loop(packet, release);
    spray("direct", session, packet, release);
    spray("wrapped", allocated_session, allocated_packet, release);
}
