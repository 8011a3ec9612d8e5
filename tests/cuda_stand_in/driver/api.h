// What the entry points of all three libraries have in common: failures, counters, handles and the lock.
#pragma once

#include <cuda.h>

#include <cstdarg>
#include <functional>
#include <map>
#include <memory>
#include <string>

namespace stand_in {

// The code is one of the library whose entry point catches it.
struct Failure {
    int code;
    std::string message;
};

std::string format_list(const char *format, va_list);
[[gnu::format(printf, 1, 2)]] std::string formatted(const char *format, ...);
[[gnu::format(printf, 3, 4)]] void require(bool holds, int code, const char *format, ...);
void report(const char *where, const std::string &message);

long long setting(const char *variable, long long otherwise);
void count(const std::string &counter, long long amount = 1);

// Counts a call, and returns the code that a test asked it to fail with, or zero.
int begin_call(const char *function);

// Runs the body of an entry point under the lock, and turns a failure into its code.
int locked_call(const char *function, const std::function<void()> &body);

uintptr_t next_handle();

// Handles are never reused, so a stale one is always noticed.
template <class Handle, class Object> class Handles {
  public:
    explicit Handles(const char *kind, int code = CUDA_ERROR_INVALID_HANDLE) : kind(kind), code(code) {}

    Handle add(std::shared_ptr<Object> object = std::make_shared<Object>()) {
        count(std::string("live_objects.") + kind);
        return objects.emplace(reinterpret_cast<Handle>(next_handle()), std::move(object)).first->first;
    }

    const std::shared_ptr<Object> &operator[](Handle handle) const {
        auto found = objects.find(handle);
        require(found != objects.end(), code, "%p is not a live %s", static_cast<void *>(handle), kind);
        return found->second;
    }

    std::shared_ptr<Object> remove(Handle handle) {
        auto object = (*this)[handle];
        objects.erase(handle);
        count(std::string("live_objects.") + kind, -1);
        return object;
    }

  private:
    const char *kind;
    int code;
    std::map<Handle, std::shared_ptr<Object>> objects;
};

}  // namespace stand_in
