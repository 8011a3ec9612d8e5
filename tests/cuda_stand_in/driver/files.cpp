#include "driver/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <sstream>

#include "driver/api.h"

namespace stand_in {

TemporaryFile::TemporaryFile(std::string_view contents) {
    static std::atomic<unsigned long> serial;  // the loader takes a name that it has seen for the same library
    const char *directory = getenv("TMPDIR");
    name = formatted("%s/cuda-stand-in-%lu-XXXXXX", directory && *directory ? directory : "/tmp", serial++);
    int file = mkostemp(name.data(), O_CLOEXEC);
    bool is_written = file >= 0 && write(file, contents.data(), contents.size()) == ssize_t(contents.size());
    close(file);
    require(is_written, CUDA_ERROR_OUT_OF_MEMORY, "cannot write %s", path());
}

TemporaryFile::~TemporaryFile() { unlink(path()); }

std::string TemporaryFile::read() const {
    std::ostringstream contents;
    contents << std::ifstream(name, std::ios::binary).rdbuf();
    return contents.str();
}

std::string build_directory() {
    Dl_info library;
    dladdr(reinterpret_cast<void *>(build_directory), &library);
    std::string path = library.dli_fname;
    return path.substr(0, path.rfind('/'));
}

}  // namespace stand_in
