/* One run of a program: checks its tensors against its ports, and serves its entry function. */
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "zimt_host.h"

enum { SCRATCH_ALIGNMENT = 128, TASKS_PER_THREAD = 32, ROWS_PER_TASK = 4 };

typedef struct {
    zimt_call call;
    char *allocated; /* for each output, whether this run allocated it */
    char *scratch;
    int64_t scratch_bytes;
    atomic_llong status;
    int64_t values[2];
} run;

typedef struct {
    const zimt_grid *grid;
    const int64_t *arguments;
    char *scratch;
    int64_t scratch_stride;
    int64_t tasks, piece_width;
} launched;

static int64_t item_size(int64_t dtype) { return dtype & 0xff; }

static void fail(zimt_call *call, int64_t status, int64_t first, int64_t second) {
    run *self = (run *)call;
    long long ok = ZIMT_OK;
    if (!atomic_compare_exchange_strong(&self->status, &ok, status)) return;
    self->values[0] = first;
    self->values[1] = second;
}

static int64_t failed(zimt_call *call) {
    run *self = (run *)call;
    if (call->context->cancel && *call->context->cancel) fail(call, ZIMT_CANCELLED, 0, 0);
    return self->status != ZIMT_OK;
}

static void *allocate(zimt_call *call, int64_t bytes) {
    const zimt_context *context = call->context;
    if (failed(call)) return NULL;
    void *memory = bytes < 0 ? NULL : context->allocate(context->user, bytes ? bytes : 1);
    if (!memory) fail(call, ZIMT_NO_MEMORY, bytes, 0);
    return memory;
}

static void release(zimt_call *call, void *memory) {
    const zimt_context *context = call->context;
    if (memory) context->release(context->user, memory);
}

static void *place_output(zimt_call *call, int64_t position, const int64_t *sizes) {
    run *self = (run *)call;
    const zimt_port *port = &call->program->outputs[position];
    zimt_tensor *output = &call->outputs[position];
    if (output->data) {
        int same = output->dtype == port->dtype && output->rank == port->rank;
        for (int64_t axis = 0; same && axis < port->rank; axis++) same = output->sizes[axis] == sizes[axis];
        if (!same) fail(call, ZIMT_WRONG_OUTPUT, position, 0);
        return output->data;
    }
    int64_t bytes = item_size(port->dtype);
    for (int64_t axis = 0; axis < port->rank; axis++)
        if (__builtin_mul_overflow(bytes, output->sizes[axis] = sizes[axis], &bytes)) bytes = INT64_MAX;
    *output = (zimt_tensor){allocate(call, bytes), output->sizes, NULL, port->dtype, port->rank, ZIMT_DEVICE_CPU};
    self->allocated[position] = 1;
    return output->data;
}

/* Nothing is kept from call to call that a forked process would repeat. */
static int64_t draw_seed(zimt_call *call) {
    int64_t seed;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) return seed;
    struct timespec now; /* a sandbox may refuse the system call */
    timespec_get(&now, TIME_UTC);
    return (now.tv_sec << 30 | now.tv_nsec) ^ (int64_t)getpid() << 40 ^ (intptr_t)call;
}

static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t parts_of(int64_t total, int64_t part) { return (total + part - 1) / part; }

/* A task is a run of the grid's pieces in row-major order, so up to three rectangles. */
static void run_task(void *closure, int64_t index, int64_t worker) {
    const launched *kernel = closure;
    const zimt_grid *grid = kernel->grid;
    int64_t across = parts_of(grid->columns, kernel->piece_width), pieces = grid->rows * across;
    int64_t each = pieces / kernel->tasks, extra = pieces % kernel->tasks;
    int64_t start = each * index + extra * index / kernel->tasks;
    int64_t end = each * (index + 1) + extra * (index + 1) / kernel->tasks;
    while (start < end) {
        int64_t row = start / across, first = start % across, last = lesser(across, first + end - start);
        int64_t rows = first == 0 && last == across ? (end - start) / across : 1;
        grid->task(kernel->arguments, kernel->scratch + worker * kernel->scratch_stride, row, row + rows,
                   first * kernel->piece_width, lesser(last * kernel->piece_width, grid->columns));
        start += rows * (last - first);
    }
}

static void launch(zimt_call *call, const zimt_grid *grid, const int64_t *arguments) {
    run *self = (run *)call;
    int64_t cells = grid->rows * grid->columns;
    if (cells <= 0) return;
    int64_t scratch_stride = parts_of(grid->scratch_bytes, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
    launched kernel = {grid, arguments, NULL, scratch_stride, .tasks = 1, .piece_width = 0};
    if (call->threads > 1 && cells >= 2 * grid->grain) {
        int64_t wanted = lesser(cells / grid->grain, call->threads * TASKS_PER_THREAD);
        kernel.piece_width = grid->rows >= ROWS_PER_TASK * wanted ? grid->columns : grid->column_multiple;
        kernel.tasks = lesser(wanted, grid->rows * parts_of(grid->columns, kernel.piece_width));
        if (kernel.tasks > call->threads) kernel.tasks -= kernel.tasks % call->threads;
    }
    int64_t workers = lesser(kernel.tasks, call->threads);
    if (workers * kernel.scratch_stride > self->scratch_bytes) {
        release(call, self->scratch);
        self->scratch = allocate(call, self->scratch_bytes = workers * kernel.scratch_stride);
    }
    if (failed(call)) return;
    kernel.scratch = self->scratch ? self->scratch : (char *)self;
    if (workers > 1) call->context->parallel_for(call->context->user, workers, run_task, &kernel, kernel.tasks);
    else grid->task(arguments, kernel.scratch, 0, grid->rows, 0, grid->columns);
}

static int64_t stride_of(const zimt_tensor *tensor, int64_t axis) {
    if (tensor->strides) return tensor->strides[axis];
    int64_t stride = item_size(tensor->dtype);
    while (++axis < tensor->rank) stride *= tensor->sizes[axis];
    return stride;
}

int zimt_has_layout(const zimt_tensor *tensor, const zimt_port *port) {
    int64_t packed = item_size(port->dtype), misaligned = (intptr_t)tensor->data, differs = 0;
    if (port->dense < port->rank && !tensor->strides) return 0;
    for (int64_t fastest = 0; fastest < port->rank; fastest++) {
        int64_t axis = port->order[port->rank - 1 - fastest], size = tensor->sizes[axis];
        if (size <= 0) return size == 0;
        if (size == 1) continue;
        differs |= fastest < port->dense && stride_of(tensor, axis) != packed;
        differs |= fastest == port->dense && port->exact && stride_of(tensor, axis) == packed;
        misaligned |= stride_of(tensor, axis);
        packed *= size;
    }
    return !differs && !(misaligned & (item_size(port->dtype) - 1));
}

zimt_span zimt_span_of(const zimt_tensor *tensor) {
    zimt_span bytes = {(intptr_t)tensor->data, (intptr_t)tensor->data + item_size(tensor->dtype)};
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->sizes[axis] == 0) return (zimt_span){0, 0};
        int64_t reach = (tensor->sizes[axis] - 1) * stride_of(tensor, axis);
        *(reach < 0 ? &bytes.start : &bytes.end) += reach;
    }
    return bytes;
}

static void check_inputs(zimt_call *call, const zimt_program *program) {
    for (int64_t position = 0; position < program->input_count; position++) {
        const zimt_tensor *input = &call->inputs[position];
        const zimt_port *port = &program->inputs[position];
        int reachable = input->device == ZIMT_DEVICE_CPU || (input->device == ZIMT_DEVICE_CUDA && program->device);
        if (input->dtype != port->dtype || input->rank != port->rank || !reachable)
            fail(call, ZIMT_WRONG_TYPE, position, 0);
        else if (!zimt_has_layout(input, port))
            fail(call, ZIMT_WRONG_LAYOUT, position, 0);
    }
    for (int64_t position = 0; position < program->input_count; position++) {
        if (!program->inputs[position].written || ((run *)call)->status != ZIMT_OK) continue;
        zimt_span written = zimt_span_of(&call->inputs[position]);
        for (int64_t other = 0; other < program->input_count; other++) {
            zimt_span bytes = zimt_span_of(&call->inputs[other]);
            if (other != position && bytes.start < written.end && written.start < bytes.end)
                fail(call, ZIMT_OVERLAP, position, other);
        }
    }
}

int64_t zimt_run(const zimt_program *program, const zimt_context *context, const zimt_tensor *inputs,
                 zimt_tensor *outputs, zimt_error *error) {
    return zimt_run_appending(program, context, inputs, outputs, &(zimt_lengths){-1, -1, 0}, error);
}

int64_t zimt_run_appending(const zimt_program *program, const zimt_context *context, const zimt_tensor *inputs,
                           zimt_tensor *outputs, zimt_lengths *lengths, zimt_error *error) {
    char allocated[program->output_count + 1];
    memset(allocated, 0, sizeof allocated);
    run self = {
        .call = {inputs, program->weights, context->threads, launch, allocate, release, place_output, fail, failed,
                 program, context, outputs, draw_seed, lengths},
        .allocated = allocated,
    };
    if (program->abi_version != ZIMT_ABI_VERSION) fail(&self.call, ZIMT_WRONG_VERSION, program->abi_version, 0);
    else check_inputs(&self.call, program);
    if (self.status == ZIMT_OK) program->entry(&self.call);
    release(&self.call, self.scratch);
    for (int64_t position = 0; self.status != ZIMT_OK && position < program->output_count; position++) {
        if (!allocated[position]) continue;
        release(&self.call, outputs[position].data);
        outputs[position].data = NULL;
    }
    if (error) *error = (zimt_error){self.status, {self.values[0], self.values[1]}};
    return self.status;
}

static void *allocate_recycled(void *user, int64_t bytes) { return (void)user, zimt_allocate(bytes); }
static void release_recycled(void *user, void *memory) { (void)user, zimt_release(memory); }

void zimt_context_init(zimt_context *context, int64_t threads) {
    *context = (zimt_context){
        .struct_size = sizeof *context,
        .threads = threads > 0 ? threads : zimt_usable_cpus(),
        .allocate = allocate_recycled,
        .release = release_recycled,
        .parallel_for = zimt_parallel_for,
    };
}
