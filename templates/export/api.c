/* The functions of the header, on the tables above. */

enum { HEADER_BYTES = 64, FIRST_CONTEXT_BYTES = 64 /* in the first version of the ABI */ };

struct EXPORTED(model) {
    zimt_program program;
    zimt_context context;
    const char *cpu;
    void *mapped; /* the weights file */
    void *weights[];
};

static int64_t report(zimt_error *error, int64_t status, int64_t first, int64_t second) {
    if (error) *error = (zimt_error){status, {first, second}};
    return status;
}

static const char *missing_feature(const variant *code) {
    const char *const *feature = code->features;
    while (*feature && zimt_cpu_has(*feature)) feature++;
    return *feature;
}

/* The header holds a digest of the weights, and is compiled into the library. */
static int64_t map_weights(int file, void **mapped, zimt_error *error) {
    struct stat facts;
    char header[HEADER_BYTES];
    int64_t count = pread(file, header, sizeof header, 0);
    if (count < 0 || fstat(file, &facts)) return report(error, ZIMT_NO_WEIGHTS, errno, 0);
    if (memcmp(header, WEIGHTS_HEADER, (size_t)count)) return report(error, ZIMT_WRONG_WEIGHTS, facts.st_size, 0);
    if (facts.st_size != FILE_BYTES) return report(error, ZIMT_WRONG_WEIGHTS, facts.st_size, FILE_BYTES);
    void *memory = mmap(NULL, (size_t)FILE_BYTES, PROT_READ, MAP_PRIVATE, file, 0);
    if (memory == MAP_FAILED) return report(error, ZIMT_NO_WEIGHTS, errno, 0);
    madvise(*mapped = memory, (size_t)FILE_BYTES, MADV_HUGEPAGE);
    return report(error, ZIMT_OK, 0, 0);
}

static zimt_context with_defaults(const zimt_context *given) {
    zimt_context context = {0}, usual;
    size_t known = given && (size_t)given->struct_size < sizeof context ? (size_t)given->struct_size : sizeof context;
    if (given) memcpy(&context, given, known);
    zimt_context_init(&usual, context.threads);
    context.struct_size = usual.struct_size;
    context.threads = usual.threads;
    if (!context.allocate) context.allocate = usual.allocate, context.release = usual.release;
    if (!context.parallel_for) context.parallel_for = usual.parallel_for;
    return context;
}

int64_t EXPORTED(open)(EXPORTED(model) **opened, const char *weights, const zimt_context *context, zimt_error *error) {
    *opened = NULL;
    if (context && (context->struct_size < FIRST_CONTEXT_BYTES || !context->allocate != !context->release))
        return report(error, ZIMT_WRONG_VERSION, 0, 0);
    const variant *code = VARIANTS;
    for (const char *missing; (missing = missing_feature(code));)
        if (!(++code)->cpu) return report(error, ZIMT_WRONG_CPU, (intptr_t)missing, 0);

    size_t bytes = sizeof **opened + WEIGHT_COUNT * sizeof(void *);
    EXPORTED(model) *model = calloc(1, bytes);
    if (!model) return report(error, ZIMT_NO_MEMORY, (int64_t)bytes, 0);
    model->program = (zimt_program){sizeof model->program, ZIMT_ABI_VERSION, code->entry, model->weights,
                                    SIGNATURE.input_count, INPUT_PORTS, SIGNATURE.output_count, OUTPUT_PORTS, NULL};
    model->context = with_defaults(context);
    model->cpu = code->cpu;

    int file = open(weights, O_RDONLY | O_CLOEXEC);
    int64_t status = file < 0 ? report(error, ZIMT_NO_WEIGHTS, errno, 0) : map_weights(file, &model->mapped, error);
    if (file >= 0) close(file);
    if (status == ZIMT_OK) {
        char *start = (char *)model->mapped + HEADER_BYTES;
#ifdef ON_CUDA
        status = move_to_device(&model->program, &start, FILE_BYTES - HEADER_BYTES, error);
#endif
        for (int64_t number = 0; number < WEIGHT_COUNT; number++) model->weights[number] = start + OFFSETS[number];
    }
    if (status == ZIMT_OK) *opened = model;
    else EXPORTED(close)(model);
    return status;
}

void EXPORTED(close)(EXPORTED(model) *model) {
    if (!model) return;
#ifdef ON_CUDA
    zimt_cuda_close(model->program.device);
#endif
    if (model->mapped) munmap(model->mapped, (size_t)FILE_BYTES);
    free(model);
}

const zimt_signature *EXPORTED(signature)(void) { return &SIGNATURE; }
const zimt_program *EXPORTED(program)(const EXPORTED(model) *model) { return &model->program; }
const char *EXPORTED(cpu)(const EXPORTED(model) *model) { return model->cpu; }

int64_t EXPORTED(run)(const EXPORTED(model) *model, const zimt_tensor *inputs, zimt_tensor *outputs,
                      zimt_error *error) {
    return zimt_run(&model->program, &model->context, inputs, outputs, error);
}

void EXPORTED(release)(const EXPORTED(model) *model, zimt_tensor *output) {
    zimt_device *device = model->program.device;
    if (!output->data) return;
    if (output->device == ZIMT_DEVICE_CPU) model->context.release(model->context.user, output->data);
    else device->release(device, output->data, model->context.stream);
    output->data = NULL;
}

int64_t EXPORTED(state_open)(EXPORTED(state) **state, const EXPORTED(model) *model, zimt_error *error) {
    zimt_state *opened;
    int64_t status = zimt_state_open(&opened, &model->program, &model->context, TIES, SIGNATURE.tie_count, error);
    *state = (EXPORTED(state) *)opened;
    return status;
}

int64_t EXPORTED(state_run)(EXPORTED(state) *state, const zimt_tensor *inputs, zimt_tensor *outputs,
                            zimt_error *error) {
    return zimt_state_run((zimt_state *)state, inputs, outputs, error);
}

int64_t EXPORTED(state_length)(const EXPORTED(state) *state) { return zimt_state_length((const zimt_state *)state); }

int64_t EXPORTED(state_truncate)(EXPORTED(state) *state, int64_t length, zimt_error *error) {
    return zimt_state_truncate((zimt_state *)state, length, error);
}

void EXPORTED(state_view)(const EXPORTED(state) *state, int64_t tie, zimt_tensor *view) {
    zimt_state_view((const zimt_state *)state, tie, view);
}

int64_t EXPORTED(state_write)(EXPORTED(state) *state, const zimt_tensor *caches, zimt_error *error) {
    return zimt_state_write((zimt_state *)state, caches, error);
}

void EXPORTED(state_close)(EXPORTED(state) *state) { zimt_state_close((zimt_state *)state); }

static const char *name_of(const zimt_description *ports, int64_t count, int64_t position) {
    return position >= 0 && position < count ? ports[position].name : "?";
}

const char *EXPORTED(explain)(const zimt_error *error, char *text, int64_t size) {
#define SAY(...) (snprintf(text, size < 0 ? 0 : (size_t)size, __VA_ARGS__), text)
    long long first = error->values[0], second = error->values[1];
    const char *input = name_of(INPUTS, SIGNATURE.input_count, first);
    switch (error->status) {
    case ZIMT_OK: return SAY("no error");
    case ZIMT_WRONG_VERSION: return SAY("a context needs its struct_size, and both or neither of allocate and release");
    case ZIMT_WRONG_TYPE: return SAY("%s: the dtype, rank or device is not the one that this model takes", input);
    case ZIMT_WRONG_LAYOUT: return SAY("%s: this model takes dense, aligned tensors without negative sizes", input);
    case ZIMT_WRONG_OUTPUT:
        return SAY("%s: the supplied output has another dtype, rank or size",
                   name_of(OUTPUTS, SIGNATURE.output_count, first));
    case ZIMT_OVERLAP:
        return SAY("%s is written to, but shares memory with %s", input,
                   name_of(INPUTS, SIGNATURE.input_count, second));
    case ZIMT_NO_MEMORY: return SAY("could not allocate %lld bytes", first);
    case ZIMT_CANCELLED: return SAY("the run was cancelled");
    case ZIMT_WRONG_CPU:
        return SAY("this CPU lacks %s, which the export needs; export again with a lower --cpu", (const char *)first);
    case ZIMT_NO_WEIGHTS: return SAY("cannot read the weights file: %s", strerror((int)first));
    case ZIMT_WRONG_WEIGHTS:
        if (!second) return SAY("this is not the weights file that was exported with this library");
        return SAY("the weights file is %s: it has %lld bytes, not %lld", first < second ? "truncated" : "too long",
                   first, second);
    case ZIMT_NO_TIES: return SAY("this model has no cache for a state to keep");
    case ZIMT_WRONG_LENGTH: return SAY("a length of %lld does not fit caches of length %lld", first, second);
    case ZIMT_NO_DEVICE: return SAY("%s: %s", (const char *)first, (const char *)second);
    case ZIMT_DEVICE_FAULT: return SAY("%s failed: %s", (const char *)first, (const char *)second);
    }
    if (error->status < ZIMT_FIRST_CHECK || error->status >= ZIMT_FIRST_CHECK + CHECK_COUNT)
        return SAY("status %lld is not one of this model's", (long long)error->status);
    const char *const *parts = CHECKS[error->status - ZIMT_FIRST_CHECK];
    if (parts[2]) return SAY("%s%lld%s%lld%s", parts[0], first, parts[1], second, parts[2]);
    return parts[1] ? SAY("%s%lld%s", parts[0], first, parts[1]) : SAY("%s", parts[0]);
#undef SAY
}
