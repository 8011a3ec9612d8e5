#include "driver/api.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "driver/context.h"

namespace stand_in {
namespace {

struct PlannedFailure {
    int calls_left, code;
};

std::recursive_mutex lock;
std::map<std::string, long long> counters;
std::map<std::string, PlannedFailure> planned_failures;

std::string without_version(const std::string &function) { return function.substr(0, function.rfind("_v")); }

}  // namespace

std::string format_list(const char *format, va_list values) {
    char text[1024];
    vsnprintf(text, sizeof text, format, values);
    return text;
}

std::string formatted(const char *format, ...) {
    va_list values;
    va_start(values, format);
    std::string text = format_list(format, values);
    va_end(values);
    return text;
}

void require(bool holds, int code, const char *format, ...) {
    if (holds) return;
    va_list values;
    va_start(values, format);
    Failure failure{code, format_list(format, values)};
    va_end(values);
    throw failure;
}

void report(const char *where, const std::string &message) {
    fprintf(stderr, "CUDA stand-in: %s: %s\n", where, message.c_str());
}

long long setting(const char *variable, long long otherwise) {
    const char *text = getenv(variable);
    return text && *text ? atoll(text) : otherwise;
}

void count(const std::string &counter, long long amount) {
    std::lock_guard guard(lock);
    counters[counter] += amount;
}

uintptr_t next_handle() {
    static uintptr_t last = 0x1000;
    return last += 16;
}

int begin_call(const char *function) {
    std::lock_guard guard(lock);
    std::string name = without_version(function);
    count("calls." + name);
    auto planned = planned_failures.find(name);
    if (planned == planned_failures.end() || --planned->second.calls_left > 0) return 0;
    return planned_failures.extract(planned).mapped().code;
}

int locked_call(const char *function, const std::function<void()> &body) {
    std::lock_guard guard(lock);
    if (int code = begin_call(function)) return code;
    try {
        body();
        return 0;
    } catch (const Failure &failure) {
        count("refused_calls");
        report(function, failure.message);
        return failure.code;
    }
}

// What the Python module calls.

extern "C" const char *stand_in_counters() {
    std::lock_guard guard(lock);
    thread_local std::string lines;
    lines.clear();
    for (const auto &[name, value] : counters) lines += formatted("%s=%lld\n", name.c_str(), value);
    return lines.c_str();
}

extern "C" void stand_in_fail_call(const char *function, int nth, int code) {
    std::lock_guard guard(lock);
    planned_failures[without_version(function)] = {nth, code};
}

extern "C" void stand_in_recover() {
    std::lock_guard guard(lock);
    planned_failures.clear();
    device_failure.reset();
}

}  // namespace stand_in
