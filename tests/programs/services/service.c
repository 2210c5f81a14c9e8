/* Statistics, the hook and the memory limit, as a C service uses them. Usage: service CASE */
#include <assert.h>
#include <errno.h>
#include <ravelin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct ravelin_stats read_stats(void) {
    struct ravelin_stats stats = {.size = sizeof stats};
    int error = ravelin_get_stats(&stats);
    assert(error == 0 && stats.size == sizeof stats);
    return stats;
}

static void counts(void) {
    struct ravelin_stats before = read_stats();
    for (int i = 0; i < 1000; i++) malloc(700);
    void *large = malloc(5 << 20);
    struct ravelin_class_stats classes[256];
    struct ravelin_stats now = {.size = sizeof now, .classes = classes, .class_capacity = 256};
    ravelin_get_stats(&now);
    assert(now.live_blocks == before.live_blocks + 1001);
    assert(now.live_bytes == before.live_bytes + 700000 + (5 << 20));
    assert(now.large_blocks == 1 && now.large_bytes == 5 << 20);
    assert(now.live_bytes < now.held_bytes && now.held_bytes <= now.resident_bytes);
    assert(now.resident_bytes < now.mapped_bytes && now.guards_placed >= before.guards_placed + 2);
    assert(now.guards_skipped == 0 && now.guard_markers <= 1 && now.violations == 0);
    int found = 0;
    for (size_t i = 0; i < now.class_count; i++)
        found += classes[i].live_blocks == 1000 && classes[i].live_bytes == 700000 && classes[i].slot_size > 700;
    assert(found == 1);
    free(large);
    assert(read_stats().large_blocks == 0 && read_stats().peak_bytes >= now.held_bytes);
}

/* Each struct is a block of its own size, so a write past it is reported when it is freed. */
static void other_versions(void) {
    size_t old_size = offsetof(struct ravelin_stats, live_bytes);
    struct ravelin_stats *older = calloc(1, old_size);
    older->size = old_size;
    older->classes = malloc(sizeof *older->classes);
    older->class_capacity = 1;
    malloc(3000);
    int error = ravelin_get_stats(older);
    assert(error == 0 && older->size == old_size && older->live_blocks >= 3 && older->class_count > 1);
    free(older->classes);
    free(older);

    struct {
        struct ravelin_stats known;
        size_t unknown;
    } newer = {.known.size = sizeof newer, .unknown = 7};
    error = ravelin_get_stats(&newer.known);
    assert(error == 0 && newer.known.size == sizeof newer.known && newer.unknown == 7);

    struct ravelin_stats untagged = {0};
    assert(ravelin_get_stats(&untagged) == EINVAL && ravelin_get_stats(NULL) == EINVAL);
}

static char *victim;

static void log_report(const struct ravelin_report *report) {
    char *copy = strdup(report->bug);
    fprintf(stderr, "hook: %s in %s, %s, %zu bytes, count %zu: %s\n", copy, report->operation,
            report->block == victim ? "the victim" : "another", report->block_size, read_stats().violations,
            report->message);
    assert(report->size == sizeof *report);
    free(copy);
}

static void overflow(void) {
    victim = malloc(24);
    victim[24] = 0;
    free(victim);
}

static void hook(void) {
    ravelin_violation_hook previous = ravelin_set_violation_hook(log_report);
    assert(previous == NULL);
    overflow();
}

static void hook_removed(void) {
    ravelin_set_violation_hook(log_report);
    ravelin_violation_hook previous = ravelin_set_violation_hook(NULL);
    assert(previous == log_report);
    overflow();
}

int main(int argc, char **argv) {
    assert(argc == 2);
    if (strcmp(argv[1], "counts") == 0) counts();
    else if (strcmp(argv[1], "other_versions") == 0) other_versions();
    else if (strcmp(argv[1], "hook") == 0) hook();
    else if (strcmp(argv[1], "hook_removed") == 0) hook_removed();
    else return 2;
}
