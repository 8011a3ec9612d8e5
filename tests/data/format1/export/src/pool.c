/* One thread pool for the process. Workers spin briefly between loops, and then sleep.
 *
 * A caller offers its loop to the workers that are free, and works on it too. It never waits for a worker
 * that has not started, so several callers can share the pool and a slow wake-up costs nothing.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "zimt_host.h"

enum { LINE = 128, SPINS_PER_YIELD = 256, SPIN_NANOSECONDS = 500000, ACCEPTED = 1, STOP = 2 };

/* A worker runs its own share from the front, which keeps its data in its cache from one kernel to the next.
 * Others help from the back, so that it is always the same few items that change hands. */
typedef struct {
    int32_t front, back;
} remaining;

typedef struct {
    _Alignas(LINE) _Atomic remaining items;
    int32_t first;
} share;

typedef struct {
    zimt_loop_body body;
    void *closure;
    int64_t workers;
    share *shares;
} loop;

typedef struct {
    _Alignas(LINE) atomic_uintptr_t mailbox; /* 0, an offered loop, that loop plus ACCEPTED, or STOP */
    atomic_int asleep;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t woken;
} worker;

static worker pool[ZIMT_MAX_THREADS]; /* number 0 stands for the caller */
static atomic_llong started = 1;
static pthread_mutex_t growing = PTHREAD_MUTEX_INITIALIZER;

static void forget_workers(void) {
    memset(pool, 0, (size_t)started * sizeof *pool);
    started = 1;
    pthread_mutex_init(&growing, NULL);
}

__attribute__((constructor)) static void survive_fork(void) { pthread_atfork(NULL, NULL, forget_workers); }

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Returns whether it gave the CPU away, which matters when there are more threads than cores. */
static int spin(int64_t round) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    return round % SPINS_PER_YIELD == 0 && sched_yield() == 0;
}

/* Gives -1 if there is none. An owner at work keeps its last item: moving its data would cost more than waiting. */
static int64_t take(share *from, int is_owner) {
    remaining seen = atomic_load_explicit(&from->items, memory_order_relaxed);
    while (seen.back - seen.front > (!is_owner && seen.front > from->first)) {
        remaining left = {seen.front + is_owner, seen.back - !is_owner};
        if (atomic_compare_exchange_weak(&from->items, &seen, left)) return is_owner ? seen.front : left.back;
    }
    return -1;
}

static void work_on(const loop *job, int64_t number) {
    for (int64_t turn = 0; turn < job->workers; turn++) {
        share *from = &job->shares[(number + turn) % job->workers];
        for (int64_t index; (index = take(from, turn == 0)) >= 0;) job->body(job->closure, index, number);
    }
}

static uintptr_t await_offer(worker *self) {
    uintptr_t offer;
    int64_t deadline = now() + SPIN_NANOSECONDS;
    for (int64_t round = 1; !(offer = atomic_load(&self->mailbox)); round++) {
        if (!spin(round) || now() < deadline) continue;
        pthread_mutex_lock(&self->lock);
        self->asleep = 1;
        while (self->asleep && !self->mailbox) pthread_cond_wait(&self->woken, &self->lock);
        self->asleep = 0;
        pthread_mutex_unlock(&self->lock);
        deadline = now() + SPIN_NANOSECONDS;
    }
    return offer;
}

static void *serve(void *argument) {
    worker *self = argument;
    for (uintptr_t offer; (offer = await_offer(self)) != STOP;) {
        if (!atomic_compare_exchange_strong(&self->mailbox, &offer, offer + ACCEPTED)) continue;
        work_on((const loop *)offer, self - pool);
        atomic_store_explicit(&self->mailbox, 0, memory_order_release);
    }
    return NULL;
}

static void grow_to(int64_t workers) {
    sigset_t all, before; /* signals are for the host's own threads */
    sigfillset(&all);
    pthread_mutex_lock(&growing);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; started < workers; started++) {
        pthread_mutex_init(&pool[started].lock, NULL);
        pthread_cond_init(&pool[started].woken, NULL);
        if (pthread_create(&pool[started].thread, NULL, serve, &pool[started])) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_mutex_unlock(&growing);
}

static int offer_to(worker *helper, uintptr_t offer) {
    uintptr_t empty = 0;
    if (!atomic_compare_exchange_strong(&helper->mailbox, &empty, offer)) return 0;
    if (!helper->asleep) return 1;
    pthread_mutex_lock(&helper->lock);
    helper->asleep = 0;
    pthread_mutex_unlock(&helper->lock);
    pthread_cond_signal(&helper->woken);
    return 1;
}

/* A library's workers must be gone before its code is. */
__attribute__((destructor)) static void stop_workers(void) {
    for (worker *helper = pool + 1; helper < pool + started; helper++) {
        while (!offer_to(helper, STOP)) sched_yield();
        pthread_join(helper->thread, NULL);
    }
}

static void withdraw_from(worker *helper, const loop *job) {
    uintptr_t seen = atomic_load(&helper->mailbox);
    if (seen == (uintptr_t)job && atomic_compare_exchange_strong(&helper->mailbox, &seen, 0)) return;
    for (int64_t round = 1; seen == (uintptr_t)job + ACCEPTED; seen = atomic_load(&helper->mailbox)) spin(round++);
}

void zimt_parallel_for(void *user, int64_t workers, zimt_loop_body body, void *closure, int64_t count) {
    (void)user;
    if (workers > ZIMT_MAX_THREADS) workers = ZIMT_MAX_THREADS;
    if (started < workers) grow_to(workers);
    if (started < workers) workers = started;
    share shares[workers];
    for (int64_t number = 0; number < workers; number++) {
        remaining all = {(int32_t)(count * number / workers), (int32_t)(count * (number + 1) / workers)};
        atomic_init(&shares[number].items, all);
        shares[number].first = all.front;
    }
    const loop job = {body, closure, workers, shares};
    for (int64_t number = 1; number < workers; number++) offer_to(&pool[number], (uintptr_t)&job);
    work_on(&job, 0);
    for (int64_t number = 1; number < workers; number++) withdraw_from(&pool[number], &job);
}

static int read_numbers(const char *path, long long *first, long long *second) {
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    int count = fscanf(file, "%lld %lld", first, second);
    fclose(file);
    return count;
}

static int64_t within_quota(int64_t cpus, long long quota, long long period) {
    return quota > 0 && period > 0 && (quota + period - 1) / period < cpus ? (quota + period - 1) / period : cpus;
}

/* The tightest limit of this process's control group and its ancestors. */
static int64_t within_cgroup(int64_t cpus) {
    char line[1024], group[1024] = "", path[1100];
    long long quota, period, unused;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    while (groups && fgets(line, sizeof line, groups)) sscanf(line, "0::%1023[^\n]", group);
    if (groups) fclose(groups);
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = 0;
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
        if (read_numbers(path, &quota, &period) == 2) cpus = within_quota(cpus, quota, period);
    }
    if (read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, &unused) == 1 &&
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, &unused) == 1)
        cpus = within_quota(cpus, quota, period);
    return cpus;
}

int64_t zimt_usable_cpus(void) {
    int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
#endif
    cpus = within_cgroup(cpus);
    return cpus < 1 ? 1 : cpus > ZIMT_MAX_THREADS ? ZIMT_MAX_THREADS : cpus;
}
