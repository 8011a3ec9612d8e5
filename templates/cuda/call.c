/* One run on the GPU. The generated entry function runs on the host, with these services in the place of the CPU's.
 *
 * Launches wait in a queue until the end, or until the entry function needs a value from the device.
 */
#include <stdlib.h>
#include <string.h>

#include "call.h"

enum { MAX_BLOCKS = INT32_MAX };

static int is_healthy(const cuda_call *self) { return self->error.status == ZIMT_OK; }

static void fail(zimt_call *call, int64_t status, int64_t first, int64_t second) {
    zimt_cuda_report(&((cuda_call *)call)->error, status, first, second);
}

/* Gives room for so many more words. */
static int64_t *extend(cuda_call *self, words *list, int64_t count) {
    if (list->count + count > list->room) {
        int64_t room = 2 * (list->count + count) + 64, *grown = realloc(list->at, (size_t)room * sizeof *grown);
        if (!grown) return fail(&self->call, ZIMT_NO_MEMORY, room * 8, 0), NULL;
        list->at = grown, list->room = room;
    }
    return list->at + (list->count += count) - count;
}

/* What was released is freed only now, behind the launches that use it. */
static void flush(cuda_call *self) {
    if (is_healthy(self))
        zimt_cuda_submit(self->device, self->queue.at, self->queue.count, !self->depends_on_data, self->stream,
                         &self->error);
    self->queue.count = 0;
    int64_t kept = 0;
    for (block *held = (block *)self->blocks.at; held < (block *)(self->blocks.at + self->blocks.count); held++) {
        if (held->is_released) CUDA(&self->error, cuMemFreeAsync, (nv_address)held->start, self->stream);
        else ((block *)self->blocks.at)[kept++] = *held;
    }
    self->blocks.count = kept * BLOCK_WORDS;
}

int zimt_cuda_fetch(cuda_call *self, void *host, const void *memory, int64_t bytes) {
    return is_healthy(self) &&
           (!bytes || CUDA(&self->error, cuMemcpyDtoHAsync_v2, host, (nv_address)memory, (size_t)bytes, self->stream));
}

int zimt_cuda_wait(cuda_call *self) {
    return CUDA(&self->error, cuStreamSynchronize, self->stream) && is_healthy(self);
}

/* Takes in what the kernels so far have reported, if any of them can fail. */
static void collect_fault(cuda_call *self) {
    zimt_error fault;
    if (!self->may_have_failed) return;
    self->may_have_failed = 0;
    flush(self);
    if (zimt_cuda_fetch(self, &fault, self->fault, sizeof fault) && zimt_cuda_wait(self) && fault.status)
        self->error = fault;
}

static int64_t failed(zimt_call *call) {
    collect_fault((cuda_call *)call);
    if (call->context->cancel && *call->context->cancel) fail(call, ZIMT_CANCELLED, 0, 0);
    return !is_healthy((cuda_call *)call);
}

static void *allocate(zimt_call *call, int64_t bytes) {
    cuda_call *self = (cuda_call *)call;
    block *held = is_healthy(self) ? (block *)extend(self, &self->blocks, BLOCK_WORDS) : NULL;
    if (!held) return NULL;
    *held = (block){zimt_cuda_allocate(TEMPORARIES, bytes, self->stream, &self->error), bytes, 0};
    if (!held->start) self->blocks.count -= BLOCK_WORDS;
    return held->start;
}

static block *block_around(cuda_call *self, int64_t address) {
    for (block *held = (block *)self->blocks.at; held < (block *)(self->blocks.at + self->blocks.count); held++)
        if ((uint64_t)(address - (intptr_t)held->start) <= (uint64_t)held->bytes - (held->bytes > 0)) return held;
    return NULL;
}

static void release(zimt_call *call, void *memory) {
    if (memory) block_around((cuda_call *)call, (intptr_t)memory)->is_released = 1;
}

/* Memory for one fused kernel. The next one gets the same, since it runs afterwards. */
static void *scratch(cuda_call *self, int64_t bytes) {
    if (bytes > self->scratch_bytes || bytes < 0) {
        release(&self->call, self->scratch);
        self->scratch = allocate(&self->call, self->scratch_bytes = bytes);
    }
    return self->scratch;
}

static zimt_error *fault_record(cuda_call *self) {
    if (!self->fault && (self->fault = allocate(&self->call, sizeof *self->fault)))
        CUDA(&self->error, cuMemsetD8Async, (nv_address)self->fault, 0, sizeof *self->fault, self->stream);
    self->may_have_failed = 1;
    return self->fault;
}

static int64_t *enqueue(cuda_call *self, cuda_step step, const void *contents, int64_t count) {
    int64_t *room = is_healthy(self) ? extend(self, &self->queue, step.words) : NULL;
    if (!room) return NULL;
    memcpy(room, &step, sizeof step);
    return memcpy(room + STEP_WORDS, contents, (size_t)count * sizeof *room);
}

static void launch_kernel(cuda_call *self, int64_t kernel, int64_t blocks, int64_t threads, int64_t count,
                          const int64_t *arguments) {
    if (blocks > MAX_BLOCKS)
        fail(&self->call, ZIMT_DEVICE_FAULT, (intptr_t)"a launch", (intptr_t)"it needs more than 2**31 - 1 blocks");
    if (blocks > 0) enqueue(self, (cuda_step){STEP_WORDS + count, kernel, blocks, threads}, arguments, count);
}

static int is_own(cuda_call *self, int64_t address) {
    uint64_t into_weights = (uint64_t)(address - (intptr_t)self->device->weights);
    return !address || into_weights < (uint64_t)self->device->weight_bytes || block_around(self, address);
}

static void multiply(cuda_call *self, const cuda_matmul *product) {
    int64_t count = sizeof *product / sizeof(int64_t);
    if (!product->batch || !product->rows || !product->depth || !product->columns) return;
    if (!self->workspace) self->workspace = allocate(&self->call, WORKSPACE_BYTES);
    int is_fixed = is_own(self, product->left.start) && is_own(self, product->right.start) &&
                   is_own(self, product->result.start) && is_own(self, product->bias);
    int64_t *queued =
        enqueue(self, (cuda_step){STEP_WORDS + count + 1, is_fixed ? PRODUCT : LOOSE_PRODUCT, 0, 0}, product, count);
    if (queued) queued[count] = (intptr_t)self->workspace;
}

/* An integer of so many bytes, or 0 after a failure. One that the caller holds on the host needs no waiting. */
static int64_t read_scalar(cuda_call *self, const void *memory, int64_t bytes) {
    int64_t value = 0;
    for (int64_t position = 0; is_healthy(self) && position < self->call.program->input_count; position++) {
        const zimt_tensor *given = &self->outer->inputs[position];
        if (given->device != ZIMT_DEVICE_CPU || given->rank || self->call.program->inputs[position].written) continue;
        if (self->call.inputs[position].data == memory) return memcpy(&value, given->data, (size_t)bytes), value;
    }
    self->depends_on_data = 1;
    if (failed(&self->call)) return 0;
    flush(self);
    return zimt_cuda_fetch(self, &value, memory, bytes) && zimt_cuda_wait(self) ? value : 0;
}

void zimt_cuda_entry(zimt_call *outer) {
    const zimt_program *program = outer->program;
    zimt_tensor inputs[program->input_count + 1];
    int64_t strides[program->input_count + 1][ZIMT_MAX_RANK];
    transfer transfers[program->input_count + program->output_count + 1];
    memset(transfers, 0, sizeof transfers);
    cuda_call self = {
        .call = {inputs, outer->weights, 1, NULL, allocate, release, zimt_cuda_place_output, fail, failed, program,
                 outer->context, outer->outputs, outer->draw_seed, outer->lengths},
        .launch_kernel = launch_kernel,
        .multiply = multiply,
        .read_scalar = read_scalar,
        .get_scratch = scratch,
        .fault_record = fault_record,
        .outer = outer,
        .device = (cuda_device *)program->device,
        .stream = outer->context->stream,
        .transfers = transfers,
    };
    if (zimt_cuda_enter(&self.error)) {
        zimt_cuda_copy_in(&self, inputs, strides);
        if (is_healthy(&self)) self.device->entry(&self.call);
        failed(&self.call);
        flush(&self);
        zimt_cuda_copy_out(&self);
        for (int64_t at = 0; at < self.blocks.count / BLOCK_WORDS; at++) ((block *)self.blocks.at)[at].is_released = 1;
        flush(&self);
        zimt_cuda_leave(&self.error);
    }
    free(self.queue.at);
    free(self.blocks.at);
    if (!is_healthy(&self)) outer->fail(outer, self.error.status, self.error.values[0], self.error.values[1]);
}
