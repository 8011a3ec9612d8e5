/* The runtime: the allocator and the thread pool, which a process holds once, and running a program. */
#ifndef ZIMT_HOST_H
#define ZIMT_HOST_H

#include "../zimt_abi.h"

#define zimt_context_init stored_zimt_context_init
#define zimt_cpu_has stored_zimt_cpu_has
#define zimt_has_layout stored_zimt_has_layout
#define zimt_run stored_zimt_run
#define zimt_run_appending stored_zimt_run_appending
#define zimt_span_of stored_zimt_span_of
#define zimt_state_close stored_zimt_state_close
#define zimt_state_entry stored_zimt_state_entry
#define zimt_state_length stored_zimt_state_length
#define zimt_state_open stored_zimt_state_open
#define zimt_state_run stored_zimt_state_run
#define zimt_state_truncate stored_zimt_state_truncate
#define zimt_state_view stored_zimt_state_view
#define zimt_state_write stored_zimt_state_write

void *zimt_allocate(int64_t bytes);
void zimt_release(void *memory);
int64_t zimt_idle_bytes(void);

int64_t zimt_cpu_has(const char *feature);
int64_t zimt_usable_cpus(void);
void zimt_parallel_for(void *user, int64_t workers, zimt_loop_body body, void *closure, int64_t count);

typedef struct zimt_span {
    intptr_t start, end;
} zimt_span;

/* The addresses that a tensor's elements lie between. */
zimt_span zimt_span_of(const zimt_tensor *tensor);

int zimt_has_layout(const zimt_tensor *tensor, const zimt_port *port);

/* The built-in allocator and thread pool. With 0 threads, as many as the process may use. */
void zimt_context_init(zimt_context *context, int64_t threads);

/* Each output's `sizes` has room for its rank. One whose `data` is NULL is allocated from the context, which
 * the caller then releases it to; any other must have the right sizes. Outputs are dense, in their
 * ports' order. `error` may be NULL. */
int64_t zimt_run(const zimt_program *program, const zimt_context *context, const zimt_tensor *inputs,
                 zimt_tensor *outputs, zimt_error *error);
int64_t zimt_run_appending(const zimt_program *program, const zimt_context *context, const zimt_tensor *inputs,
                           zimt_tensor *outputs, zimt_lengths *lengths, zimt_error *error);

/* As NAME_state in an export's header. The program and the ties must outlast the state. */
typedef struct zimt_state zimt_state;
int64_t zimt_state_open(zimt_state **state, const zimt_program *program, const zimt_context *context,
                        const zimt_tie *ties, int64_t count, zimt_error *error);
int64_t zimt_state_run(zimt_state *state, const zimt_tensor *inputs, zimt_tensor *outputs, zimt_error *error);
int64_t zimt_state_length(const zimt_state *state);
int64_t zimt_state_truncate(zimt_state *state, int64_t length, zimt_error *error);
/* Gives the stream that the cache is ready on. */
void *zimt_state_view(const zimt_state *state, int64_t tie, zimt_tensor *view);
int64_t zimt_state_write(zimt_state *state, const zimt_tensor *caches, zimt_error *error);
void zimt_state_close(zimt_state *state);

/* The `entry` of a program that has only the ports that are not tied, and a state in the place of its weights. */
void zimt_state_entry(zimt_call *call);

#endif
