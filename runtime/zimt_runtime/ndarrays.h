/* Runs a program on tuples of NumPy arrays, given by address. */
#include "zimt_host.h"

typedef struct zimt_binding {
    const zimt_program *program;
    const zimt_context *context;
    uintptr_t ndarray_type;
    const uintptr_t *scalar_types; /* `dtype.type` of each input */
} zimt_binding;

/* Lets the program allocate the outputs. */
int64_t zimt_run_arrays(const zimt_binding *binding, uintptr_t inputs, zimt_tensor *outputs, zimt_error *error);

/* Fills arrays that have the outputs' dtypes and ranks, if they turn out to have the right sizes. */
int64_t zimt_run_into_arrays(const zimt_binding *binding, uintptr_t inputs, uintptr_t outputs);
