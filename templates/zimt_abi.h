/* The interface between compiled programs and their hosts.
 *
 * Every field takes 8 bytes. A struct that starts with its own size may grow at the end.
 */
#ifndef ZIMT_ABI_H
#define ZIMT_ABI_H

#include <stdint.h>

enum { ZIMT_ABI_VERSION = 1, ZIMT_MAX_RANK = 32, ZIMT_MAX_THREADS = 256 };

/* A dtype is its kind, plus its size in bytes. */
enum { ZIMT_BOOL = 0x000, ZIMT_INT = 0x100, ZIMT_UINT = 0x200, ZIMT_FLOAT = 0x300, ZIMT_BFLOAT = 0x400 };

enum { ZIMT_DEVICE_CPU = 0 };

enum {
    ZIMT_OK = 0,
    ZIMT_WRONG_VERSION,
    ZIMT_WRONG_TYPE,   /* values[0]: the input whose dtype, rank or device differs */
    ZIMT_WRONG_LAYOUT, /* values[0]: the input whose strides or alignment differ */
    ZIMT_WRONG_OUTPUT, /* values[0]: the output that the caller supplied with other sizes */
    ZIMT_OVERLAP,      /* values: an input that the program writes, and one that may share its memory */
    ZIMT_NO_MEMORY,    /* values[0]: the bytes asked for */
    ZIMT_CANCELLED,
    ZIMT_FIRST_CHECK = 64 /* plus the number of one of the program's own checks; values: what it compared */
};

typedef struct zimt_tensor {
    void *data;
    int64_t *sizes;
    int64_t *strides; /* in bytes; NULL for dense row-major */
    int64_t dtype;
    int64_t rank;
    int64_t device;
} zimt_tensor;

typedef struct zimt_error {
    int64_t status;
    int64_t values[2];
} zimt_error;

typedef void (*zimt_loop_body)(void *closure, int64_t index, int64_t worker);

/* What a host lends to a program. Several threads may run with one context at once. */
typedef struct zimt_context {
    int64_t struct_size;
    int64_t threads;
    void *user;
    void *(*allocate)(void *user, int64_t bytes); /* aligned to 64 bytes */
    void (*release)(void *user, void *memory);
    /* Runs body for each index below a 31-bit count. Bodies that run at once get different workers, below `workers`. */
    void (*parallel_for)(void *user, int64_t workers, zimt_loop_body body, void *closure, int64_t count);
    const volatile int64_t *cancel; /* may be NULL; a run stops at its next kernel once this is not 0 */
} zimt_context;

typedef struct zimt_call zimt_call;

/* Works on a rectangle of a kernel's grid, with scratch memory that no other thread uses meanwhile. */
typedef void (*zimt_task)(const int64_t *arguments, void *scratch, int64_t first_row, int64_t end_row,
                          int64_t first_column, int64_t end_column);

/* A kernel's results do not depend on how its grid is cut. */
typedef struct zimt_grid {
    zimt_task task;
    int64_t rows, columns;
    int64_t column_multiple; /* columns are cut only at multiples of this */
    int64_t grain;           /* the fewest cells that are worth handing to another thread */
    int64_t scratch_bytes;
} zimt_grid;

/* One run, as generated code sees it. After a failure the services do nothing, and give NULL for memory. */
struct zimt_call {
    const zimt_tensor *inputs;
    void *const *weights;
    int64_t threads;
    void (*launch)(zimt_call *call, const zimt_grid *grid, const int64_t *arguments);
    void *(*allocate)(zimt_call *call, int64_t bytes);
    void (*release)(zimt_call *call, void *memory);
    void *(*place_output)(zimt_call *call, int64_t position, const int64_t *sizes);
    void (*fail)(zimt_call *call, int64_t status, int64_t first, int64_t second);
    int64_t (*failed)(zimt_call *call);
};

/* An input or an output. */
typedef struct zimt_port {
    int64_t dtype;
    int64_t rank;
    const int64_t *order; /* the axes, slowest first */
    int64_t dense;        /* so many of the fastest axes are packed; the others may have any stride */
    int64_t written;
    int64_t exact; /* refuse a tensor that is packed further, because other code is quicker for it */
} zimt_port;

typedef struct zimt_program {
    int64_t struct_size;
    int64_t abi_version;
    void (*entry)(zimt_call *call);
    void *const *weights;
    int64_t input_count;
    const zimt_port *inputs;
    int64_t output_count;
    const zimt_port *outputs;
} zimt_program;

/* The built-in allocator and thread pool. With 0 threads, as many as the process may use. */
void zimt_context_init(zimt_context *context, int64_t threads);

/* Each output's `sizes` has room for its rank. One whose `data` is NULL is allocated from the context, which
 * the caller then releases it to; any other must have the right sizes. Outputs are dense, in their
 * ports' order. `error` may be NULL. */
int64_t zimt_run(const zimt_program *program, const zimt_context *context, const zimt_tensor *inputs,
                 zimt_tensor *outputs, zimt_error *error);

#endif
