/* An example: runs stored once on zeros, and prints its outputs. It is yours to edit; a new export keeps it then.
 *
 *     make && ./main [WEIGHTS] [DIM=SIZE]...
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stored.h"

enum { INPUT_COUNT = 2, OUTPUT_COUNT = 2, SHOWN = 4 };

/* Sizes within the model's bounds. Arrays have a spare row, since C has no empty ones. */
static int64_t input_sizes[INPUT_COUNT + 1][ZIMT_MAX_RANK] = {
    {4},
    {4, 16},
    {0},
};
static int64_t output_sizes[OUTPUT_COUNT + 1][ZIMT_MAX_RANK];

/* Returns whether any axis has that name. */
static int set_size(const char *dim, int64_t size) {
    int found = 0;
    for (int position = 0; position < INPUT_COUNT; position++) {
        const zimt_description *input = &stored_signature()->inputs[position];
        for (int axis = 0; axis < input->rank; axis++)
            if (!strcmp(input->size_texts[axis], dim)) input_sizes[position][axis] = size, found = 1;
    }
    return found;
}

static size_t count_of(const int64_t *sizes, int64_t rank) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++) count *= (size_t)sizes[axis];
    return count;
}

static void show(const char *name, const zimt_tensor *tensor) {
    printf("%s: [", name);
    for (int axis = 0; axis < tensor->rank; axis++) printf("%s%lld", axis ? ", " : "", (long long)tensor->sizes[axis]);
    printf("]");
    size_t count = tensor->dtype == ZIMT_FLOAT + 4 ? count_of(tensor->sizes, tensor->rank) : 0;
    for (size_t at = 0; at < count && at < SHOWN; at++) printf(" %g", ((const float *)tensor->data)[at]);
    printf(count > SHOWN ? " ...\n" : "\n");
}

static int complain(const char *message, const char *more) {
    fprintf(stderr, "error: %s%s\n", message, more);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    const char *weights = "stored.weights";
    for (int number = 1; number < argc; number++) {
        char *equals = strrchr(argv[number], '='), *end;
        long long size = equals ? strtoll(equals + 1, &end, 10) : -1;
        if (size < 0 || end == equals + 1 || *end) {
            weights = argv[number];
            continue;
        }
        *equals = 0;
        if (!set_size(argv[number], size)) return complain("no input has the dim ", argv[number]);
    }

    const zimt_signature *signature = stored_signature();
    static zimt_tensor inputs[INPUT_COUNT + 1], outputs[OUTPUT_COUNT + 1];
    for (int position = 0; position < INPUT_COUNT; position++) {
        const zimt_description *input = &signature->inputs[position];
        void *zeros = calloc(count_of(input_sizes[position], input->rank) + 1, input->dtype & 0xff);
        if (!zeros) return complain("there is no memory for ", input->name);
        inputs[position] = (zimt_tensor){zeros, input_sizes[position], NULL, input->dtype, input->rank, ZIMT_DEVICE_CPU};
    }
    for (int position = 0; position < OUTPUT_COUNT; position++) outputs[position].sizes = output_sizes[position];

    stored_model *model;
    zimt_error error;
    if (stored_open(&model, weights, NULL, &error) == ZIMT_OK && stored_run(model, inputs, outputs, &error) == ZIMT_OK) {
        for (int position = 0; position < OUTPUT_COUNT; position++) {
            show(signature->outputs[position].name, &outputs[position]);
            stored_release(model, &outputs[position]);
        }
    }
    stored_close(model);
    for (int position = 0; position < INPUT_COUNT; position++) free(inputs[position].data);
    char message[1024];
    return error.status == ZIMT_OK ? EXIT_SUCCESS : complain(stored_explain(&error, message, sizeof message), "");
}
