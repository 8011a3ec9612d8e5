// Modules, their functions, and launches of those.
#include "driver/launch.h"

#include <dlfcn.h>

#include <cstring>

#include "device/image.h"
#include "device/memory.h"
#include "device/threads.h"
#include "driver/files.h"

using namespace stand_in;

namespace {

// Queued work keeps the code loaded.
using Code = std::shared_ptr<const Program>;

struct Function {
    Code code;
    const Kernel *kernel;
    int static_shared_bytes, max_dynamic_shared_bytes;
};

struct Module {
    std::map<std::string, CUfunction> functions;
};

Handles<CUmodule, Module> modules("module");
Handles<CUfunction, Function> functions("function");

Code load_code(const char *image) {
    ImageHeader header;
    require(!strncmp(image, header.signature, sizeof header.signature), CUDA_ERROR_INVALID_IMAGE,
            "the image was not made by this build of the stand-in's NVRTC");
    memcpy(&header, image, sizeof header);
    int wanted = header.architecture, actual = device_architecture();
    require(wanted / 10 == actual / 10 && wanted <= actual, CUDA_ERROR_NO_BINARY_FOR_GPU,
            "the image is for sm_%d and the device is sm_%d", wanted, actual);
    void *library = dlopen(TemporaryFile({image + sizeof header, header.bytes}).path(), RTLD_NOW);
    if (!library) throw Failure{CUDA_ERROR_INVALID_IMAGE, dlerror()};
    return {static_cast<const Program *>(dlsym(library, "stand_in_program")), [library](auto) { dlclose(library); }};
}

void check_size(const char *what, Index size, Index limit) {
    require(size.x && size.y && size.z && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z,
            CUDA_ERROR_INVALID_VALUE, "a %s of %u x %u x %u is empty or exceeds %u x %u x %u", what, size.x, size.y,
            size.z, limit.x, limit.y, limit.z);
}

std::vector<Operand> copy_arguments(const Kernel &kernel, void **arguments) {
    std::vector<Operand> values;
    for (const Parameter *parameter = kernel.parameters; parameter->bytes; ++parameter) {
        require(arguments && arguments[values.size()], CUDA_ERROR_INVALID_VALUE, "%s lacks argument %zu", kernel.name,
                values.size());
        Operand value{};
        memcpy(&value, arguments[values.size()], parameter->bytes);
        if (parameter->is_pointer) value.l = uint64_t(storage_of(value.l));
        values.push_back(value);
    }
    return values;
}

}  // namespace

Work stand_in::prepare_launch(CUfunction handle, Index blocks, Index threads, unsigned dynamic_shared_bytes,
                              void **arguments, void **extra) {
    const Function &function = *functions[handle];
    const Kernel &kernel = *function.kernel;
    require(!extra, CUDA_ERROR_NOT_SUPPORTED, "the stand-in takes arguments through kernelParams only");
    check_size("grid", blocks, {max_grid_width, max_grid_height_and_depth, max_grid_height_and_depth});
    check_size("block", threads, {max_threads_per_block, max_threads_per_block, max_block_depth});
    unsigned thread_count = threads.x * threads.y * threads.z;
    unsigned max_threads = std::min<unsigned>(kernel.max_threads, max_threads_per_block);
    require(thread_count <= max_threads, CUDA_ERROR_INVALID_VALUE, "%s allows %u threads in a block, not %u",
            kernel.name, max_threads, thread_count);
    require(dynamic_shared_bytes <= unsigned(function.max_dynamic_shared_bytes), CUDA_ERROR_INVALID_VALUE,
            "%s allows %d bytes of dynamic shared memory, not %u", kernel.name, function.max_dynamic_shared_bytes,
            dynamic_shared_bytes);
    Grid grid{function.code.get(), &kernel, blocks, threads, dynamic_shared_bytes};
    auto run = [grid, code = function.code, values = copy_arguments(kernel, arguments)] {
        count("kernels_run");
        run_grid(grid, values.data());
    };
    return {Work::kernel, run, handle};
}

void stand_in::require_loaded(CUfunction handle) { functions[handle]; }

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
    return in_context(__func__, [&] {
        Code code = load_code(&output(static_cast<const char *>(image)));
        for (const Kernel *kernel = code->kernels; kernel->name; ++kernel)
            require(static_shared_bytes(*code, *kernel) <= default_shared_bytes, CUDA_ERROR_INVALID_IMAGE,
                    "%s has more than 48 KiB of static shared memory", kernel->name);
        output(handle) = modules.add();
        for (const Kernel *kernel = code->kernels; kernel->name; ++kernel) {
            int shared = static_shared_bytes(*code, *kernel);
            Function function{code, kernel, shared, default_shared_bytes - shared};
            modules[*handle]->functions[kernel->name] = functions.add(std::make_shared<Function>(function));
        }
    });
}

CUresult cuModuleUnload(CUmodule handle) {
    return in_context(__func__, [&] {
        auto module = modules.remove(handle);
        for (const auto &[name, function] : module->functions) functions.remove(function);
    });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name) {
    return in_context(__func__, [&] {
        const auto &by_name = modules[handle]->functions;
        require(by_name.contains(&output(name)), CUDA_ERROR_NOT_FOUND, "the module has no kernel %s", name);
        output(function) = by_name.at(name);
    });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
    return in_context(__func__, [&] {
        Function &function = *functions[handle];
        if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
            return require(value >= -1 && value <= 100, CUDA_ERROR_INVALID_VALUE, "%d is not a percentage", value);
        require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE,
                "attribute %d cannot be set", attribute);
        int limit = max_shared_bytes() - function.static_shared_bytes;
        require(value >= 0 && value <= limit, CUDA_ERROR_INVALID_VALUE,
                "the device allows %d bytes of dynamic shared memory, not %d", limit, value);
        function.max_dynamic_shared_bytes = value;
    });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned dynamic_shared_bytes,
                        CUstream handle, void **arguments, void **extra) {
    return in_context(__func__, [&] {
        Stream &stream = stream_of(handle);
        stream.submit(prepare_launch(function, {blocks_x, blocks_y, blocks_z}, {threads_x, threads_y, threads_z},
                                     dynamic_shared_bytes, arguments, extra));
        count(stream.is_capturing() ? "captured_kernels" : "kernel_launches");
    });
}
