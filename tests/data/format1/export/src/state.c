/* A state: the caches of a program's ties, kept from run to run in buffers with spare capacity.
 *
 * The entry function appends behind the length, or else moves all to larger outputs. Neither touches what the state
 * holds, so a run takes effect only here, once it has succeeded.
 */
#include <stdlib.h>
#include <string.h>

#include "zimt_host.h"

typedef struct {
    void *data;
    int64_t device;
    int64_t sizes[ZIMT_MAX_RANK]; /* with the capacity along the tie's axis */
} cache;

struct zimt_state {
    const zimt_program *program;
    zimt_context context; /* its stream is that of the last run */
    const zimt_tie *ties;
    int64_t count, length;
    int64_t room; /* the length up to which a run may append in place, or -1 */
    cache *held, *next;
    cache caches[];
};

static int64_t report(zimt_error *error, int64_t status, int64_t first, int64_t second) {
    if (error) *error = (zimt_error){status, {first, second}};
    return status;
}

static int64_t device_of(const zimt_state *self) { return self->program->device ? ZIMT_DEVICE_CUDA : ZIMT_DEVICE_CPU; }

static zimt_tensor tensor_of(const zimt_state *self, int64_t tie, cache *buffer) {
    const zimt_port *port = &self->program->inputs[self->ties[tie].input];
    return (zimt_tensor){buffer->data, buffer->sizes, NULL, port->dtype, port->rank, buffer->device};
}

static void release_all(zimt_state *self, cache *buffers) {
    zimt_device *device = self->program->device;
    for (cache *buffer = buffers; buffer < buffers + self->count; buffer->data = NULL, buffer++) {
        if (!buffer->data) continue;
        if (buffer->device == ZIMT_DEVICE_CPU) self->context.release(self->context.user, buffer->data);
        else device->release(device, buffer->data, self->context.stream);
    }
}

static void take_next(zimt_state *self, int64_t room) {
    cache *old = self->held;
    release_all(self, old);
    self->held = self->next, self->next = old, self->room = room;
}

int64_t zimt_state_open(zimt_state **state, const zimt_program *program, const zimt_context *context,
                        const zimt_tie *ties, int64_t count, zimt_error *error) {
    size_t bytes = sizeof **state + 2 * (size_t)count * sizeof(cache);
    zimt_state *self = *state = count ? calloc(1, bytes) : NULL;
    if (!self) return count ? report(error, ZIMT_NO_MEMORY, (int64_t)bytes, 0) : report(error, ZIMT_NO_TIES, 0, 0);
    *self = (zimt_state){program, *context, ties, count, 0, -1, self->caches, self->caches + count};
    for (int64_t tie = 0; tie < count; tie++)
        for (int64_t axis = 0; axis < program->inputs[ties[tie].input].rank; axis++)
            if (ties[tie].sizes[axis].input < 0) self->held[tie].sizes[axis] = ties[tie].sizes[axis].axis_or_size;
    return report(error, ZIMT_OK, 0, 0);
}

void zimt_state_close(zimt_state *self) {
    if (self) release_all(self, self->held);
    free(self);
}

int64_t zimt_state_length(const zimt_state *self) { return self->length; }

int64_t zimt_state_truncate(zimt_state *self, int64_t length, zimt_error *error) {
    if (length < 0 || length > self->length) return report(error, ZIMT_WRONG_LENGTH, length, self->length);
    self->length = length;
    return report(error, ZIMT_OK, 0, 0);
}

void *zimt_state_view(const zimt_state *self, int64_t tie, zimt_tensor *view) {
    zimt_tensor whole = tensor_of(self, tie, &self->held[tie]);
    for (int64_t axis = whole.rank, stride = whole.dtype & 0xff; axis--; stride *= whole.sizes[axis]) {
        view->sizes[axis] = axis == self->ties[tie].axis ? self->length : whole.sizes[axis];
        view->strides[axis] = stride;
    }
    *view = (zimt_tensor){whole.data, view->sizes, view->strides, whole.dtype, whole.rank, whole.device};
    return self->context.stream;
}

static int64_t copy_to_next(zimt_state *self, int64_t tie, const zimt_tensor *given, int64_t length,
                            zimt_error *error) {
    int64_t position = self->ties[tie].input;
    const zimt_port *port = &self->program->inputs[position];
    if (given->dtype != port->dtype || given->rank != port->rank || given->device != ZIMT_DEVICE_CPU)
        return report(error, ZIMT_WRONG_TYPE, position, 0);
    if (!zimt_has_layout(given, port)) return report(error, ZIMT_WRONG_LAYOUT, position, 0);
    if (given->sizes[self->ties[tie].axis] != length)
        return report(error, ZIMT_WRONG_LENGTH, given->sizes[self->ties[tie].axis], length);
    zimt_span span = zimt_span_of(given);
    int64_t bytes = span.end - span.start;
    cache *buffer = &self->next[tie];
    *buffer = (cache){.data = self->context.allocate(self->context.user, bytes + 1), .device = ZIMT_DEVICE_CPU};
    if (!buffer->data) return report(error, ZIMT_NO_MEMORY, bytes, 0);
    memcpy(buffer->sizes, given->sizes, (size_t)port->rank * sizeof *given->sizes);
    if (bytes) memcpy(buffer->data, given->data, (size_t)bytes);
    return report(error, ZIMT_OK, 0, 0);
}

/* The copies are on the host, and have no room: the next run moves them to where the program works. */
int64_t zimt_state_write(zimt_state *self, const zimt_tensor *caches, zimt_error *error) {
    int64_t length = caches->rank > self->ties->axis ? caches->sizes[self->ties->axis] : 0, status = ZIMT_OK;
    for (int64_t tie = 0; status == ZIMT_OK && tie < self->count; tie++)
        status = copy_to_next(self, tie, &caches[tie], length, error);
    if (status == ZIMT_OK) take_next(self, -1), self->length = length;
    else release_all(self, self->next);
    return status;
}

/* An empty state takes its other sizes, such as the batch, from the run's inputs. Returns whether any changes. */
static int size_from_inputs(const zimt_state *self, int64_t tie, const zimt_tensor *inputs, int64_t *sizes) {
    int changes = 0;
    for (int64_t axis = 0; axis < self->program->inputs[self->ties[tie].input].rank; axis++) {
        zimt_size source = self->ties[tie].sizes[axis];
        if (source.input < 0) sizes[axis] = source.axis_or_size;
        else if (source.axis_or_size >= inputs[source.input].rank) sizes[axis] = 0; /* the run refuses that input */
        else sizes[axis] = inputs[source.input].sizes[source.axis_or_size];
        changes |= axis != self->ties[tie].axis && sizes[axis] != self->held[tie].sizes[axis];
    }
    return changes;
}

/* Lays the caller's tensors between those of the ties, or takes them back. */
static void interleave(zimt_tensor *all, const char *is_tied, int64_t count, zimt_tensor *own, int back) {
    for (int64_t position = 0; position < count; position++) {
        if (is_tied[position]) continue;
        if (back) *own++ = all[position];
        else all[position] = *own++;
    }
}

int64_t zimt_state_run(zimt_state *self, const zimt_tensor *own_inputs, zimt_tensor *own_outputs, zimt_error *error) {
    const zimt_program *program = self->program;
    zimt_tensor inputs[program->input_count], outputs[program->output_count];
    char tied_inputs[program->input_count], tied_outputs[program->output_count];
    memset(tied_inputs, 0, sizeof tied_inputs);
    memset(tied_outputs, 0, sizeof tied_outputs);
    for (const zimt_tie *tie = self->ties; tie < self->ties + self->count; tie++)
        tied_inputs[tie->input] = tied_outputs[tie->output] = 1;
    interleave(inputs, tied_inputs, program->input_count, (zimt_tensor *)own_inputs, 0);
    interleave(outputs, tied_outputs, program->output_count, own_outputs, 0);

    int starts_afresh = 0;
    for (int64_t tie = 0; tie < self->count; tie++) {
        self->next[tie].device = device_of(self);
        if (!self->length) starts_afresh |= size_from_inputs(self, tie, inputs, self->next[tie].sizes);
    }
    int64_t grown_sizes[self->count][ZIMT_MAX_RANK];
    for (int64_t tie = 0; tie < self->count; tie++) {
        inputs[self->ties[tie].input] = tensor_of(self, tie, &(starts_afresh ? self->next : self->held)[tie]);
        outputs[self->ties[tie].output] = (zimt_tensor){.sizes = grown_sizes[tie], .device = device_of(self)};
    }
    zimt_lengths lengths = {self->length, starts_afresh ? -1 : self->room, 0};
    int64_t status = zimt_run_appending(program, &self->context, inputs, outputs, &lengths, error);
    if (status != ZIMT_OK) return status;

    interleave(outputs, tied_outputs, program->output_count, own_outputs, 1);
    self->length = lengths.after;
    if (lengths.after <= lengths.room) return ZIMT_OK;
    for (int64_t tie = 0; tie < self->count; tie++) {
        const zimt_tensor *grown = &outputs[self->ties[tie].output];
        self->next[tie].data = grown->data;
        memcpy(self->next[tie].sizes, grown->sizes, (size_t)grown->rank * sizeof *grown->sizes);
    }
    take_next(self, self->next->sizes[self->ties->axis]);
    return ZIMT_OK;
}

/* Each call may come on another stream. */
void zimt_state_entry(zimt_call *call) {
    zimt_state *self = (zimt_state *)call->weights;
    zimt_device *device = self->program->device;
    void *stream = call->context->stream;
    zimt_error error = {0};
    if (!device || stream == self->context.stream || !device->order(device, stream, self->context.stream, &error)) {
        self->context.stream = stream;
        zimt_state_run(self, call->inputs, call->outputs, &error);
    }
    if (error.status) call->fail(call, error.status, error.values[0], error.values[1]);
}
