/* Tensors that the caller holds on the host go to the device before a run, and come back after it. */
#include <stdlib.h>
#include <string.h>

#include "call.h"

enum { ALIGNMENT = 256, SMALL_BYTES = 16, PARCEL_BYTES = 4096 };

static int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

static int64_t dense_bytes(int64_t dtype, int64_t rank, const int64_t *sizes) {
    int64_t bytes = dtype & 0xff;
    for (int64_t axis = 0; axis < rank; axis++)
        if (__builtin_mul_overflow(bytes, sizes[axis], &bytes)) bytes = INT64_MAX;
    return bytes;
}

/* Copies between a strided tensor and a dense one in the given order. It gives the end of the dense one. */
static char *repack(char *dense, char *strided, const zimt_tensor *tensor, const int64_t *order, int64_t rank,
                    int back) {
    size_t item = tensor->dtype & 0xff;
    if (!rank) return memcpy(back ? strided : dense, back ? dense : strided, item), dense + item;
    int64_t size = tensor->sizes[*order], stride = tensor->strides[*order];
    if (rank == 1 && stride == (int64_t)item)
        return memcpy(back ? strided : dense, back ? dense : strided, item * (size_t)size), dense + item * (size_t)size;
    for (int64_t at = 0; at < size; at++)
        dense = repack(dense, strided + at * stride, tensor, order + 1, rank - 1, back);
    return dense;
}

/* A tensor with gaps is packed. Any other goes as it lies, so that one that repeats its elements stays small. */
static void choose_bytes(cuda_call *self, zimt_tensor *input, const zimt_port *port, int64_t *strides, transfer *twin) {
    int64_t bytes = dense_bytes(input->dtype, input->rank, input->sizes);
    zimt_span span = zimt_span_of(input);
    *twin = (transfer){(void *)span.start, NULL, span.end - span.start, span.end - span.start > bytes};
    if (!twin->is_packed) return;
    if (!(twin->host = malloc((size_t)(twin->bytes = bytes)))) {
        zimt_cuda_report(&self->error, ZIMT_NO_MEMORY, bytes, 0);
        return;
    }
    repack(twin->host, input->data, input, port->order, input->rank, 0);
    for (int64_t fastest = input->rank, stride = input->dtype & 0xff; fastest--;
         stride *= input->sizes[port->order[fastest]])
        strides[port->order[fastest]] = stride;
    input->data = twin->host, input->strides = strides;
}

/* Scalars share a parcel, since a copy costs more than a small kernel. */
void zimt_cuda_copy_in(cuda_call *self, zimt_tensor *inputs, int64_t (*strides)[ZIMT_MAX_RANK]) {
    const zimt_program *program = self->call.program;
    int64_t offsets[program->input_count + 1], parcel_bytes = 0, total = PARCEL_BYTES;
    char parcel[PARCEL_BYTES];
    for (int64_t position = 0; position < program->input_count; position++) {
        transfer *twin = &self->transfers[position];
        inputs[position] = self->outer->inputs[position];
        if (inputs[position].device == ZIMT_DEVICE_CPU)
            choose_bytes(self, &inputs[position], &program->inputs[position], strides[position], twin);
        if (!twin->host || !twin->bytes) continue;
        int is_small = twin->bytes <= SMALL_BYTES && parcel_bytes < PARCEL_BYTES;
        offsets[position] = is_small ? parcel_bytes : total;
        if (is_small) memcpy(parcel + parcel_bytes, twin->host, (size_t)twin->bytes), parcel_bytes += SMALL_BYTES;
        else total += round_up(twin->bytes, ALIGNMENT);
    }
    char *memory = parcel_bytes || total > PARCEL_BYTES ? self->call.allocate(&self->call, total) : NULL;
    if (!memory) return;
    if (parcel_bytes)
        CUDA(&self->error, cuMemcpyHtoDAsync_v2, (nv_address)memory, parcel, (size_t)parcel_bytes, self->stream);
    for (int64_t position = 0; position < program->input_count; position++) {
        transfer *twin = &self->transfers[position];
        if (!twin->bytes) continue;
        twin->device = memory + offsets[position];
        inputs[position].data = (char *)twin->device + ((char *)inputs[position].data - (char *)twin->host);
        if (offsets[position] >= PARCEL_BYTES)
            CUDA(&self->error, cuMemcpyHtoDAsync_v2, (nv_address)twin->device, twin->host, (size_t)twin->bytes,
                 self->stream);
    }
}

void *zimt_cuda_place_output(zimt_call *call, int64_t position, const int64_t *sizes) {
    cuda_call *self = (cuda_call *)call;
    const zimt_port *port = &call->program->outputs[position];
    zimt_tensor *output = &call->outputs[position];
    transfer *twin = &self->transfers[call->program->input_count + position];
    int64_t bytes = dense_bytes(port->dtype, port->rank, sizes);
    int on_device = output->device == ZIMT_DEVICE_CUDA;
    if (self->error.status) return NULL;
    if (on_device && !output->data) {
        twin->device = zimt_cuda_allocate(RESULTS, bytes, self->stream, &self->error);
        *output = (zimt_tensor){twin->device, output->sizes, NULL, port->dtype, port->rank, ZIMT_DEVICE_CUDA};
        for (int64_t axis = 0; axis < port->rank; axis++) output->sizes[axis] = sizes[axis];
        return twin->device;
    }
    void *placed = self->outer->place_output(self->outer, position, sizes);
    if (self->outer->failed(self->outer)) return call->fail(call, ZIMT_CANCELLED, 0, 0), NULL; /* it knows the cause */
    if (on_device) return placed;
    *twin = (transfer){placed, call->allocate(call, bytes), bytes, 0};
    return twin->device;
}

/* The caller may reuse its host memory once the run returns, so that must not be in flight then. */
void zimt_cuda_copy_out(cuda_call *self) {
    const zimt_program *program = self->call.program;
    int must_wait = 0;
    for (int64_t at = 0; at < program->input_count + program->output_count; at++) {
        transfer *twin = &self->transfers[at];
        int returns = at >= program->input_count || program->inputs[at].written;
        if (twin->host && returns) zimt_cuda_fetch(self, twin->host, twin->device, twin->bytes);
        must_wait |= twin->host && (returns || twin->bytes > SMALL_BYTES);
    }
    if (must_wait) zimt_cuda_wait(self);
    for (int64_t position = 0; position < program->input_count; position++) {
        const zimt_tensor *given = &self->outer->inputs[position];
        transfer *twin = &self->transfers[position];
        if (!twin->is_packed) continue;
        if (program->inputs[position].written && !self->error.status)
            repack(twin->host, given->data, given, program->inputs[position].order, given->rank, 1);
        free(twin->host);
    }
    for (int64_t position = 0; self->error.status && position < program->output_count; position++) {
        transfer *twin = &self->transfers[program->input_count + position];
        if (twin->host || !twin->device) continue;
        CUDA(&self->error, cuMemFreeAsync, (nv_address)twin->device, self->stream);
        self->call.outputs[position].data = NULL;
    }
}
