/* NVRTC's functions that the compiler calls. Its handles are `void *` and its enums `int`. */
#include <stddef.h>

typedef struct zimt_nvrtc {
    const char *(*nvrtcGetErrorString)(int);
    int (*nvrtcCreateProgram)(void **, const char *, const char *, int, const char *const *, const char *const *);
    int (*nvrtcCompileProgram)(void *, int, const char *const *);
    int (*nvrtcGetProgramLogSize)(void *, size_t *);
    int (*nvrtcGetProgramLog)(void *, char *);
    int (*nvrtcGetCUBINSize)(void *, size_t *);
    int (*nvrtcGetCUBIN)(void *, char *);
    int (*nvrtcDestroyProgram)(void **);
} zimt_nvrtc;
