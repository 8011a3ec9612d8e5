/* An allocator that recycles its blocks, because a fresh page costs more than the kernel that fills it. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "zimt_host.h"

enum { ALIGNMENT = 64, PAGE = 4096, MAX_IDLE_BLOCKS = 64 };
static const int64_t MAPPED_FROM = 128 << 10, HUGE_PAGE = 2 << 20, MAX_IDLE_BYTES = 1 << 30;

/* Stands just before the memory that it describes. */
typedef struct {
    void *base;
    int64_t mapped_bytes; /* 0 for a block from malloc */
    int64_t capacity;
} block;

static struct {
    pthread_mutex_t lock;
    block *idle[MAX_IDLE_BLOCKS]; /* oldest first */
    int count;
    int64_t idle_bytes, live_bytes, peak_bytes;
} heap = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_heap(void) { pthread_mutex_lock(&heap.lock); }
static void unlock_heap(void) { pthread_mutex_unlock(&heap.lock); }
__attribute__((constructor)) static void survive_fork(void) { pthread_atfork(lock_heap, unlock_heap, unlock_heap); }

static int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

static block *create(int64_t bytes) {
    /* Eight sizes for each doubling, so that slowly growing requests find a block again. */
    int64_t step = ALIGNMENT;
    while (step * 16 <= bytes) step *= 2;
    block made = {.capacity = round_up(bytes, step)};
    char *start;
    if (made.capacity < MAPPED_FROM) {
        start = made.base = aligned_alloc(ALIGNMENT, (size_t)(made.capacity + ALIGNMENT));
        if (!start) return NULL;
    } else {
        int64_t alignment = made.capacity < HUGE_PAGE ? PAGE : HUGE_PAGE;
        made.mapped_bytes = made.capacity + ALIGNMENT + alignment;
        made.base = mmap(NULL, (size_t)made.mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (made.base == MAP_FAILED) return NULL;
        start = (char *)round_up((intptr_t)made.base, alignment);
#ifdef MADV_HUGEPAGE
        if (alignment == HUGE_PAGE) madvise(start, (size_t)made.capacity, MADV_HUGEPAGE);
#endif
    }
    return memcpy((block *)(start + ALIGNMENT) - 1, &made, sizeof made);
}

static block *take_idle(int position) {
    block *taken = heap.idle[position];
    memmove(heap.idle + position, heap.idle + position + 1, (size_t)(--heap.count - position) * sizeof *heap.idle);
    heap.idle_bytes -= taken->capacity;
    return taken;
}

static void destroy(block *old) {
    if (old->mapped_bytes) munmap(old->base, (size_t)old->mapped_bytes);
    else free(old->base);
}

static void trim_to(int64_t idle_bytes) {
    while (heap.count && heap.idle_bytes > idle_bytes) destroy(take_idle(0));
}

__attribute__((destructor)) static void drop_idle_blocks(void) {
    lock_heap();
    trim_to(0);
    unlock_heap();
}

void *zimt_allocate(int64_t bytes) {
    if (bytes < 0 || bytes > INT64_MAX / 4) return NULL;
    lock_heap();
    int best = -1;
    for (int position = heap.count - 1; position >= 0; position--) {
        int64_t capacity = heap.idle[position]->capacity;
        int fits = capacity >= bytes && capacity <= 2 * bytes + ALIGNMENT;
        if (fits && (best < 0 || capacity < heap.idle[best]->capacity)) best = position;
    }
    block *found = best < 0 ? create(bytes) : take_idle(best);
    if (!found) {
        trim_to(0);
        found = create(bytes);
    }
    if (found) {
        heap.live_bytes += found->capacity;
        if (heap.live_bytes > heap.peak_bytes) heap.peak_bytes = heap.live_bytes;
        /* All blocks together stay within half as much again as was ever in use at once. */
        if (best < 0) trim_to(heap.peak_bytes + heap.peak_bytes / 2 + HUGE_PAGE - heap.live_bytes);
    }
    unlock_heap();
    return found ? found + 1 : NULL;
}

void zimt_release(void *memory) {
    if (!memory) return;
    block *freed = (block *)memory - 1;
    lock_heap();
    heap.live_bytes -= freed->capacity;
    if (heap.count == MAX_IDLE_BLOCKS) destroy(take_idle(0));
    heap.idle[heap.count++] = freed;
    heap.idle_bytes += freed->capacity;
    trim_to(MAX_IDLE_BYTES);
    unlock_heap();
}

int64_t zimt_idle_bytes(void) {
    lock_heap();
    int64_t bytes = heap.idle_bytes;
    unlock_heap();
    return bytes;
}
