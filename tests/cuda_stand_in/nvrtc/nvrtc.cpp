// NVRTC's entry points. They do not take the lock, so programs compile side by side.
#include <nvrtc.h>

#include <cstring>

#include "device/image.h"
#include "driver/api.h"
#include "nvrtc/compilers.h"

using namespace stand_in;

struct _nvrtcProgram {
    Source source;
    std::string log, image;
};

namespace {

template <class Body> nvrtcResult call(const char *function, bool has_program, bool has_input, Body body) {
    if (int code = begin_call(function)) return nvrtcResult(code);
    if (!has_program) return NVRTC_ERROR_INVALID_PROGRAM;
    if (!has_input) return NVRTC_ERROR_INVALID_INPUT;
    try {
        body();
        return NVRTC_SUCCESS;
    } catch (const Failure &failure) {
        return nvrtcResult(failure.code);
    }
}

void compile(_nvrtcProgram &program, int option_count, const char *const *options) {
    std::string target = "compute_75";  // the default
    program.image.clear();
    program.source.options.clear();
    for (int i = 0; i < option_count; ++i) {
        std::string option = options[i];
        if (option.starts_with("--gpu-architecture=") || option.starts_with("-arch="))
            target = option.substr(option.find('=') + 1);
        else
            program.source.options.push_back(option);
    }
    int architecture = atoi(target.c_str() + target.find('_') + 1);
    require((target.starts_with("sm_") || target.starts_with("compute_")) && architecture >= 75,
            NVRTC_ERROR_INVALID_OPTION, "unknown architecture %s", target.c_str());
    if (setting("CUDA_STAND_IN_REAL_NVRTC", 0)) check_with_real_nvrtc(program.source);
    std::string object = compile_for_host(program.source, architecture);
    count("compilations");
    if (target.starts_with("compute_")) return;  // a virtual architecture has no cubin
    ImageHeader header{.architecture = uint64_t(architecture), .bytes = object.size()};
    program.image = std::string(reinterpret_cast<const char *>(&header), sizeof header) + object;
}

}  // namespace

nvrtcResult nvrtcVersion(int *major, int *minor) {
    return call(__func__, true, major && minor, [&] {
        *major = CUDA_VERSION / 1000;
        *minor = CUDA_VERSION % 1000 / 10;
    });
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *text, const char *name, int header_count,
                               const char *const *, const char *const *) {
    return call(__func__, program, text && header_count == 0, [&] {
        *program = new _nvrtcProgram{{name && *name ? name : "default_program", text, {}}, {}, {}};
        count("live_objects.program");
    });
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    return call(__func__, program && *program, true, [&] {
        delete *program;
        *program = nullptr;
        count("live_objects.program", -1);
    });
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char *const *options) {
    return call(__func__, program, options || option_count == 0, [&] {
        try {
            program->log.clear();
            compile(*program, option_count, options);
        } catch (const Failure &failure) {
            program->log = failure.message;
            throw;
        }
    });
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *bytes) {
    return call(__func__, program, bytes, [&] { *bytes = program->log.size() + 1; });
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
    return call(__func__, program, log, [&] { strcpy(log, program->log.c_str()); });
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes) {
    return call(__func__, program, bytes, [&] { *bytes = program->image.size(); });
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *image) {
    return call(__func__, program, image, [&] { program->image.copy(image, program->image.size()); });
}

const char *nvrtcGetErrorString(nvrtcResult result) {
#define NAME(code) \
    case code: return #code
    switch (result) {
        NAME(NVRTC_SUCCESS);
        NAME(NVRTC_ERROR_OUT_OF_MEMORY);
        NAME(NVRTC_ERROR_PROGRAM_CREATION_FAILURE);
        NAME(NVRTC_ERROR_INVALID_INPUT);
        NAME(NVRTC_ERROR_INVALID_PROGRAM);
        NAME(NVRTC_ERROR_INVALID_OPTION);
        NAME(NVRTC_ERROR_COMPILATION);
        NAME(NVRTC_ERROR_BUILTIN_OPERATION_FAILURE);
        NAME(NVRTC_ERROR_INTERNAL_ERROR);
    default: return "NVRTC_ERROR unknown";
    }
}
