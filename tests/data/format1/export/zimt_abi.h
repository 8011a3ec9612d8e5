/* The interface between compiled programs and their hosts.
 *
 * Every field takes 8 bytes. A struct that starts with its own size may grow at the end, and so may zimt_call.
 */
#ifndef ZIMT_ABI_H
#define ZIMT_ABI_H

#include <stdint.h>

enum { ZIMT_ABI_VERSION = 1, ZIMT_MAX_RANK = 32, ZIMT_MAX_THREADS = 256 };

/* A dtype is its kind, plus its size in bytes. */
enum { ZIMT_BOOL = 0x000, ZIMT_INT = 0x100, ZIMT_UINT = 0x200, ZIMT_FLOAT = 0x300, ZIMT_BFLOAT = 0x400 };

enum { ZIMT_DEVICE_CPU = 0, ZIMT_DEVICE_CUDA = 1, ZIMT_ANY_STREAM = -1 };

enum {
    ZIMT_OK = 0,
    ZIMT_WRONG_VERSION,
    ZIMT_WRONG_TYPE,   /* values[0]: the input whose dtype, rank or device differs */
    ZIMT_WRONG_LAYOUT, /* values[0]: the input whose strides or alignment differ */
    ZIMT_WRONG_OUTPUT, /* values[0]: the output that the caller supplied with other sizes */
    ZIMT_OVERLAP,      /* values: an input that the program writes, and one that may share its memory */
    ZIMT_NO_MEMORY,    /* values[0]: the bytes asked for */
    ZIMT_CANCELLED,
    ZIMT_WRONG_CPU,     /* values[0]: the name of a feature that it lacks */
    ZIMT_NO_WEIGHTS,    /* values[0]: errno */
    ZIMT_WRONG_WEIGHTS, /* values: the file's bytes, and the expected number if the file is the right one, else 0 */
    ZIMT_NO_DEVICE,     /* values: what is missing, and why */
    ZIMT_DEVICE_FAULT,  /* values: the name of the device library's function that failed, and its reason */
    ZIMT_NO_TIES,       /* the program has no cache for a state to keep */
    ZIMT_WRONG_LENGTH,  /* values: a length that was given for a state, and the one that it must have, or not pass */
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

/* A value that is text is the address of a string that lasts. */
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
    void *stream;                   /* the device's work goes on this; NULL is its default stream */
} zimt_context;

/* The GPU of a program, for hosts that keep their tensors on it. */
typedef struct zimt_device zimt_device;
struct zimt_device {
    int64_t struct_size;
    /* Frees an output, after the work that is now on the stream, or on all of them for ZIMT_ANY_STREAM. */
    void (*release)(zimt_device *device, void *memory, void *stream);
    /* Later work on `waiting` starts after the work that is on `stream` now. */
    int64_t (*order)(zimt_device *device, void *waiting, void *stream, zimt_error *error);
    /* Copies to the host, and returns once the stream has come so far. */
    int64_t (*read)(zimt_device *device, void *host, const void *memory, int64_t bytes, void *stream,
                    zimt_error *error);
};

typedef struct zimt_call zimt_call;
typedef struct zimt_program zimt_program;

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

/* Of the caches of a program's ties. A state's tied tensors have their capacity in the place of their length. */
typedef struct zimt_lengths {
    int64_t before; /* -1 in a run without a state */
    int64_t room;   /* up to this length the run appends to the tied inputs, and places no tied outputs */
    int64_t after;  /* the run sets this */
} zimt_lengths;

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
    const zimt_program *program;
    const zimt_context *context;
    zimt_tensor *outputs;
    int64_t (*draw_seed)(zimt_call *call); /* 64 random bits, others each time */
    zimt_lengths *lengths;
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

struct zimt_program {
    int64_t struct_size;
    int64_t abi_version;
    void (*entry)(zimt_call *call);
    void *const *weights;
    int64_t input_count;
    const zimt_port *inputs;
    int64_t output_count;
    const zimt_port *outputs;
    zimt_device *device; /* NULL on the CPU */
};

/* An input or an output of an export, as its user knows it. */
typedef struct zimt_description {
    const char *name; /* UTF-8 */
    int64_t dtype;
    int64_t rank;
    const int64_t *sizes;          /* -1 for one that varies */
    const char *const *size_texts; /* such as "batch", "past + seq" and "64" */
} zimt_description;

/* A size that an axis of an input gives, or with input -1 a fixed one. */
typedef struct zimt_size {
    int64_t input, axis_or_size;
} zimt_size;

/* An output that is an input with more appended along an axis. */
typedef struct zimt_tie {
    int64_t input, output, axis;
    const zimt_size *sizes; /* of that input while it is empty */
} zimt_tie;

typedef struct zimt_signature {
    int64_t struct_size;
    const char *id; /* ties a library to its manifest */
    int64_t input_count;
    const zimt_description *inputs;
    int64_t output_count;
    const zimt_description *outputs;
    int64_t tie_count;
    const zimt_tie *ties;
} zimt_signature;

#endif
