/* What a process holds once: the allocator and the thread pool behind the default context. */
#ifndef ZIMT_HOST_H
#define ZIMT_HOST_H

#include "zimt_abi.h"

void *zimt_allocate(int64_t bytes);
void zimt_release(void *memory);
int64_t zimt_idle_bytes(void);

int64_t zimt_cpu_has(const char *feature);
int64_t zimt_usable_cpus(void);
void zimt_parallel_for(void *user, int64_t workers, zimt_loop_body body, void *closure, int64_t count);

#endif
