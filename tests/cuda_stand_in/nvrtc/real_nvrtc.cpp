// The host compiler accepts much that NVIDIA's does not, so the real one has the first word.
#include <dlfcn.h>
#include <fcntl.h>
#include <nvrtc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver/api.h"
#include "driver/files.h"
#include "nvrtc/compilers.h"

namespace stand_in {
namespace {

void *open_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
    if (!library) throw Failure{NVRTC_ERROR_INTERNAL_ERROR, dlerror()};
    return library;
}

// NVRTC opens its built-ins by name, which finds them only if they are loaded.
void *real_library() {
    static void *library = (open_library(STAND_IN_NVRTC_BUILTINS), open_library(STAND_IN_NVRTC));
    return library;
}

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(real_library(), #function))

void compile(const Source &source, const char *architecture) {
    std::vector<const char *> options = {architecture, "--no-cache"};  // its cache would call on the driver
    for (const std::string &option : source.options)
        if (option != "--no-cache") options.push_back(option.c_str());
    nvrtcProgram program;
    REAL(nvrtcCreateProgram)(&program, source.text.c_str(), source.name.c_str(), 0, nullptr, nullptr);
    nvrtcResult result = REAL(nvrtcCompileProgram)(program, options.size(), options.data());
    size_t log_bytes = 0;
    REAL(nvrtcGetProgramLogSize)(program, &log_bytes);
    std::string log(log_bytes, '\0');
    REAL(nvrtcGetProgramLog)(program, log.data());
    REAL(nvrtcDestroyProgram)(&program);
    if (result != NVRTC_SUCCESS) throw Failure{result, formatted("NVRTC with %s:\n", architecture) + log.c_str()};
}

}  // namespace

void check_with_real_nvrtc(const Source &source) {
    std::string key = source.text, directory = build_directory() + "/accepted";
    for (const std::string &option : source.options) key += '\0' + option;
    std::string receipt = directory + formatted("/%zx-%zx", std::hash<std::string>()(key), key.size());
    if (access(receipt.c_str(), F_OK) == 0) return;
    compile(source, "--gpu-architecture=sm_80");
    compile(source, "--gpu-architecture=sm_90");
    count("real_nvrtc_checks");
    mkdir(directory.c_str(), 0777);
    close(open(receipt.c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0666));
}

}  // namespace stand_in
