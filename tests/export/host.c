/* A host of an export named `model`: host WEIGHTS CASE...
 *
 * A case holds each input's sizes and elements, and then the float32 elements of the first output. Several threads
 * run all the cases, once with the built-in allocator and pool and once with the host's own.
 */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { THREADS = 3, MAX_PORTS = 8 };

static model_model *model;
static char **cases;
static atomic_long blocks, allocations, loops;

static void require(int holds, const char *what) {
    if (!holds) fprintf(stderr, "%s\n", what), exit(1);
}

static void succeed(int64_t status, const zimt_error *error) {
    char text[256];
    require(status == ZIMT_OK, model_explain(error, text, sizeof text));
}

static void *read_exactly(FILE *file, size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    require(fread(memory, 1, bytes, file) == bytes, "a case is cut short");
    return memory;
}

static size_t count_of(const zimt_tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->sizes[axis];
    return count;
}

static void run_case(const char *path) {
    const zimt_signature *signature = model_signature();
    FILE *file = fopen(path, "rb");
    zimt_tensor inputs[MAX_PORTS] = {{0}}, outputs[MAX_PORTS] = {{0}};
    int64_t sizes[MAX_PORTS][ZIMT_MAX_RANK];
    for (int at = 0; at < signature->input_count; at++) {
        zimt_tensor *input = &inputs[at];
        input->dtype = signature->inputs[at].dtype, input->rank = signature->inputs[at].rank;
        input->sizes = read_exactly(file, sizeof(int64_t) * (size_t)input->rank);
        input->data = read_exactly(file, count_of(input) * (input->dtype & 0xff));
    }
    for (int at = 0; at < signature->output_count; at++) outputs[at].sizes = sizes[at];
    zimt_error error;
    succeed(model_run(model, inputs, outputs, &error), &error);

    float *expected = read_exactly(file, count_of(outputs) * sizeof(float)), *actual = outputs[0].data;
    double wrong = 0, whole = 0;
    for (size_t at = 0; at < count_of(outputs); at++)
        wrong += pow(actual[at] - expected[at], 2), whole += pow(expected[at], 2);
    require(fgetc(file) == EOF && sqrt(wrong) <= 1e-5 * sqrt(whole), "the result is wrong");

    for (int at = 0; at < signature->output_count; at++) model_release(model, &outputs[at]);
    for (int at = 0; at < signature->input_count; at++) free(inputs[at].data), free(inputs[at].sizes);
    free(expected);
    fclose(file);
}

static void *run_cases(void *unused) {
    for (char **path = cases; *path; path++) run_case(*path);
    return unused;
}

/* Exact sizes, so that AddressSanitizer sees one byte too many. */
static void *allocate(void *user, int64_t bytes) {
    void *memory = NULL;
    require(user == &model, "the context's user pointer is lost");
    blocks++;
    allocations++;
    return posix_memalign(&memory, 64, (size_t)bytes) ? NULL : memory;
}

static void release(void *user, void *memory) {
    require(user == &model, "the context's user pointer is lost");
    blocks--;
    free(memory);
}

static void backwards(void *user, int64_t workers, zimt_loop_body body, void *closure, int64_t count) {
    (void)user;
    loops++;
    while (count--) body(closure, count, count % workers);
}

int main(int argc, char **argv) {
    zimt_context contexts[] = {
        {.struct_size = sizeof(zimt_context), .threads = 2},
        {sizeof(zimt_context), 3, &model, allocate, release, backwards, NULL, NULL},
    };
    require(argc > 2, "no cases");
    cases = argv + 2;
    for (int number = 0; number < 2; number++) {
        zimt_error error;
        succeed(model_open(&model, argv[1], &contexts[number], &error), &error);
        printf("%s ", model_cpu(model));
        pthread_t threads[THREADS];
        for (int at = 0; at < THREADS; at++) pthread_create(&threads[at], NULL, run_cases, NULL);
        for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
        model_close(model);
    }
    require(allocations && !blocks, "the host's allocator was not used, or a block leaked");
    printf("%s\n", loops ? "parallel" : "serial");
    return 0;
}
