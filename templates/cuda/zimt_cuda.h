/* Running a program on GPU 0. The driver and cuBLASLt are opened when they are first needed. */
#ifndef ZIMT_CUDA_H
#define ZIMT_CUDA_H

#include "zimt_host.h"

typedef struct zimt_cuda_code {
    void (*entry)(zimt_call *call);
    const void *const *cubins; /* for different GPUs, and then NULL */
    const char *const *kernels; /* their names by number, and then NULL */
} zimt_cuda_code;

/* Gives 90 for sm_90. */
int64_t zimt_cuda_architecture(int64_t *architecture, zimt_error *error);

/* Loads the kernels, and makes room for the weights. */
int64_t zimt_cuda_open(zimt_device **device, const zimt_cuda_code *code, void **weights, int64_t weight_bytes,
                       zimt_error *error);
int64_t zimt_cuda_upload(void *memory, const void *host, int64_t bytes, zimt_error *error);
void zimt_cuda_close(zimt_device *device);

/* The `entry` of a program that has such a device. */
void zimt_cuda_entry(zimt_call *call);

#endif
