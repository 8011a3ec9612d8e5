/* Loops that are bound by one thing each: the FMA units, reading memory, or copying it. */
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, CHAINS = 16 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, CHAINS = 12 };
#else
enum { VECTOR_BYTES = 16, CHAINS = 24 };
#endif
enum { LANES = VECTOR_BYTES / sizeof(float), STREAMS = 4 };

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

/* The compiler can neither know these values nor drop what is stored here. */
static _Thread_local volatile vector opaque;

/* Each function returns the work that it did, in operations or in bytes. */

int64_t multiply_add(int64_t steps) {
    vector factor = opaque, chains[CHAINS];
#pragma GCC unroll 32
    for (int chain = 0; chain < CHAINS; chain++) chains[chain] = opaque;
    for (int64_t step = 0; step < steps; step++)
#pragma GCC unroll 32
        for (int chain = 0; chain < CHAINS; chain++) chains[chain] += chains[chain] * factor;
#pragma GCC unroll 32
    for (int chain = 0; chain < CHAINS; chain++) opaque = chains[chain];
    return 2 * steps * CHAINS * LANES;
}

/* Several streams keep more cache misses in flight than one does. */
int64_t read_memory(const vector *memory, int64_t bytes) {
    int64_t length = bytes / VECTOR_BYTES / STREAMS;
    vector total = opaque;
    for (int64_t at = 0; at < length; at++) {
        vector sum = memory[at];
#pragma GCC unroll 32
        for (int stream = 1; stream < STREAMS; stream++) sum += memory[stream * length + at];
        total += sum;
    }
    opaque = total;
    return length * STREAMS * VECTOR_BYTES;
}

/* For large blocks, the C library may store past the cache. Which way is faster depends on the CPU. */
int64_t copy_by_library(char *memory, int64_t bytes) {
    memcpy(memory + bytes / 2, memory, bytes / 2);
    return bytes;
}

int64_t copy_by_loop(vector *memory, int64_t bytes) {
    int64_t length = bytes / VECTOR_BYTES / 2;
    vector zero = opaque; /* or the compiler would call the library */
    for (int64_t at = 0; at < length; at++) memory[length + at] = memory[at] + zero;
    return bytes;
}
