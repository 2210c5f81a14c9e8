/* Shows that a race happened: one side marks a window, and the other counts how often it came into one. */
#pragma once

#include <stdatomic.h>

static atomic_int open_windows, meetings;

static inline void open_window(void) { open_windows++; }
static inline void close_window(void) { open_windows--; }
static inline void look_for_window(void) { meetings += open_windows > 0; }

#define IN_WINDOW(...) (open_window(), (void)(__VA_ARGS__), close_window())

/* For two sides that do the same. */
#define IN_RACE(...) (meetings += open_windows++ > 0, (void)(__VA_ARGS__), close_window())
