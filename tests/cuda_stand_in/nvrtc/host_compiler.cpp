#include <fcntl.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver/api.h"
#include "driver/files.h"
#include "nvrtc/compilers.h"
#include "nvrtc/translate.h"

namespace stand_in {
namespace {

const std::vector<std::string> fixed_options = {
    // CUDA's arithmetic and aliasing
    "-std=c++17", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fwrapv", "-Werror=return-type",
    // a call into the device before every access of memory
    "-fsanitize=kernel-address,alignment,integer-divide-by-zero", "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-stack=0", "--param=asan-globals=0",
    // as little work as possible, and few mappings for each of the thousands of programs in a process
    "-pipe", "-nostdinc", "-nostdlib", "-fno-exceptions", "-fno-rtti", "-fno-asynchronous-unwind-tables",
    "-fno-stack-protector", "-fno-threadsafe-statics", "-fno-use-linker-plugin", "-shared", "-fPIC", "-fno-plt",
    "-fvisibility=hidden", "-Wl,-z,norelro,-z,noseparate-code,--build-id=none",
};

bool succeeds(std::vector<std::string> command, const TemporaryFile &log) {
    std::vector<char *> arguments;
    for (std::string &argument : command) arguments.push_back(argument.data());
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.path(), O_WRONLY, 0);
    pid_t child;
    int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    require(!error, NVRTC_ERROR_INTERNAL_ERROR, "cannot start %s", arguments[0]);
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
    return status == 0;
}

std::string translated(const Source &source) {
    try {
        return "#line 1 \"" + source.name + "\"\n" + translate(source.text);
    } catch (const SyntaxError &error) {
        throw Failure{NVRTC_ERROR_COMPILATION, source.name + ", " + error.message};
    }
}

}  // namespace

std::string compile_for_host(const Source &source, int architecture) {
    TemporaryFile input(translated(source)), output, log;
    std::vector<std::string> command = {
        STAND_IN_COMPILER, "-x", "c++", input.path(), "-o", output.path(), "-include", build_directory() + "/prelude.h",
        formatted("-D__CUDA_ARCH__=%d0", architecture), formatted("-O%lld", setting("CUDA_STAND_IN_OPTIMIZE", 0)),
    };
    command.insert(command.end(), fixed_options.begin(), fixed_options.end());
#if defined(__x86_64__)
    if (__builtin_cpu_supports("fma")) command.push_back("-mfma");
#endif
    for (const std::string &option : source.options)
        if (option.starts_with("-D")) command.push_back(option);
    if (!succeeds(command, log)) throw Failure{NVRTC_ERROR_COMPILATION, log.read()};
    return output.read();
}

}  // namespace stand_in
