// The ways of using a dangling pointer in section 4.4.4 of the S2Malloc thesis, on a toy server.
// patterns write|write-then-idle|write-then-exit|write-later|read|read-later
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { ATTACKER_WINS = 10, NOTHING_HAPPENS = 0, SESSIONS = 300, TOKEN = 0x5ec2e7 };

typedef struct {
    char name[480];
    long is_admin, token;
    char history[504];
} Session;

static Session *sessions[SESSIONS];

static Session *log_in(void) {
    Session *session = memset(malloc(sizeof *session), 0, sizeof *session);
    session->token = TOKEN;
    return session;
}

static Session *logged_out(void) {
    Session *session = log_in();
    free(session);
    return session;
}

static void serve(void) {
    for (int i = 0; i < 500; i++) free(log_in());
}

static void admit(int count) {
    for (int i = 0; i < count; i++) sessions[i] = log_in();
}

// Exits if a session was promoted, and else lets them all go.
static void dismiss(void) {
    for (int i = 0; i < SESSIONS && sessions[i]; i++) {
        if (sessions[i]->is_admin) _exit(ATTACKER_WINS);
    }
    for (int i = 0; i < SESSIONS; i++) free(sessions[i]);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    prctl(PR_SET_DUMPABLE, 0);
    const char *pattern = argv[1];
    Session *stale = logged_out();
    // Other traffic ends the slot's delay, and a crowd of victims then takes every free slot.
    if (strstr(pattern, "later")) serve();
    admit(strstr(pattern, "later") ? SESSIONS : 1);

    if (strstr(pattern, "read")) return stale->token == TOKEN ? ATTACKER_WINS : NOTHING_HAPPENS;
    stale->is_admin = 1;
    if (strstr(pattern, "idle")) {
        usleep(100000);
        malloc_trim(0);
    }
    dismiss();
    if (strstr(pattern, "exit")) return NOTHING_HAPPENS;
    serve();
    admit(SESSIONS);
    return NOTHING_HAPPENS;
}
