#include "device/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "device/fiber.h"
#include "device/threads.h"

namespace stand_in {
namespace {

constexpr size_t granule = 16;

char *visible, *space;
uint8_t *permitted_bytes;  // for each granule, how many of its leading bytes may be accessed
const char *image_begin, *image_end;

size_t offset_of(const void *storage) { return uintptr_t(storage) - uintptr_t(space); }

bool is_permitted(size_t offset, size_t bytes) {
    if (offset >= address_space_bytes || bytes > address_space_bytes - offset) return false;
    for (size_t end = offset + bytes, start = offset / granule * granule; start < end; start += granule)
        if (permitted_bytes[start / granule] < std::min(granule, end - start)) return false;
    return true;
}

[[noreturn]] void fault_at(const void *storage, size_t bytes, const char *access) {
    size_t offset = offset_of(storage);
    if (offset < shared_window_bytes)
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s of %zu bytes at shared address %#zx is out of bounds", access, bytes,
              offset);
    if (offset < address_space_bytes)
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s of %zu bytes at %p is outside every live allocation", access, bytes,
              static_cast<void *>(visible + offset));
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s of %zu bytes at %p, which is not device memory", access, bytes, storage);
}

void check_alignment(const void *storage, size_t alignment) {
    if (size_t excess = uintptr_t(storage) % alignment)
        fault(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned access, %zu past a multiple of %zu bytes", excess, alignment);
}

[[gnu::noinline]] void check_unusual_access(const char *storage, size_t bytes, const char *access) {
    bool is_constant = storage >= image_begin && storage + bytes <= image_end;
    if (!is_constant && !is_permitted(offset_of(storage), bytes)) fault_at(storage, bytes, access);
}

[[gnu::always_inline]] inline void check_access(const char *storage, size_t bytes, const char *access) {
    size_t offset = offset_of(storage);
    if (offset < address_space_bytes ? offset % granule + bytes > permitted_bytes[offset / granule]
                                     : !Fiber::is_on_a_stack(storage))
        check_unusual_access(storage, bytes, access);
}

char *reserve(size_t bytes, int protection) {
    void *start = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "cannot reserve %zu bytes of address space", bytes);
    madvise(start, bytes, MADV_DONTDUMP);
    return static_cast<char *>(start);
}

}  // namespace

void map_address_space() {
    visible = reserve(address_space_bytes, PROT_NONE);
    space = reserve(address_space_bytes, PROT_READ | PROT_WRITE);
    permitted_bytes = reinterpret_cast<uint8_t *>(reserve(address_space_bytes / granule, PROT_READ | PROT_WRITE));
    Fiber::use_stacks_at(reserve(Fiber::all_stacks_bytes, PROT_NONE));
}

uint64_t heap_start() { return uint64_t(visible) + 2 * shared_window_bytes; }
char *shared_window() { return space; }

char *storage_of(uint64_t address) {
    size_t offset = address - uint64_t(visible);
    return offset < address_space_bytes ? space + offset : reinterpret_cast<char *>(address);
}

void permit(char *storage, size_t bytes) {
    uint8_t *first = permitted_bytes + offset_of(storage) / granule;
    memset(first, granule, bytes / granule);
    first[bytes / granule] = bytes % granule;
}

void forbid(char *storage, size_t bytes) {
    memset(permitted_bytes + offset_of(storage) / granule, 0, (bytes + granule - 1) / granule);
}

void poison(void *storage, size_t bytes) { memset(storage, 0xff, bytes); }

void check_global(const char *storage, size_t bytes, size_t alignment, const char *access) {
    check_alignment(storage, alignment);
    size_t offset = offset_of(storage);
    if (bytes && (offset < shared_window_bytes || !is_permitted(offset, bytes))) fault_at(storage, bytes, access);
}

char *global_storage(uint64_t address, size_t bytes, const char *access) {
    check_global(storage_of(address), bytes, 1, access);
    return storage_of(address);
}

char *shared_storage(uint64_t offset, size_t bytes, size_t alignment, const char *access) {
    char *storage = space + offset;
    check_alignment(storage, alignment);
    if (offset >= shared_window_bytes || !is_permitted(offset, bytes)) fault_at(storage, bytes, access);
    return storage;
}

void set_running_image(const char *begin, const char *end) {
    image_begin = begin;
    image_end = end;
}

extern "C" unsigned long stand_in_shared_offset(const void *address) {
    if (offset_of(address) >= shared_window_bytes)
        fault(CUDA_ERROR_INVALID_ADDRESS_SPACE, "__cvta_generic_to_shared of an address that is not shared");
    return offset_of(address);
}

// The host compiler's sanitizers put calls of these into every kernel.
#define ACCESS_CHECKS(suffix, bytes, ...)                                                                            \
    extern "C" void __asan_load##suffix##_noabort(const char *at __VA_ARGS__) { check_access(at, bytes, "read"); }   \
    extern "C" void __asan_store##suffix##_noabort(const char *at __VA_ARGS__) { check_access(at, bytes, "write"); }
ACCESS_CHECKS(1, 1, )
ACCESS_CHECKS(2, 2, )
ACCESS_CHECKS(4, 4, )
ACCESS_CHECKS(8, 8, )
ACCESS_CHECKS(16, 16, )
ACCESS_CHECKS(N, bytes, , size_t bytes)

extern "C" void __asan_handle_no_return() {}
extern "C" void __asan_before_dynamic_init(const char *) {}
extern "C" void __asan_after_dynamic_init() {}

struct SanitizerSite {
    const char *file;
    unsigned line, column;
    const void *type;
    unsigned char log_alignment;
};

extern "C" void __ubsan_handle_type_mismatch_v1(const SanitizerSite *site, const void *storage) {
    check_alignment(storage, size_t(1) << site->log_alignment);
}

// The hardware gives an unspecified quotient, where the host would end the process.
extern "C" void __ubsan_handle_divrem_overflow(const SanitizerSite *site) {
    fault(CUDA_ERROR_LAUNCH_FAILED, "integer division by zero on line %u", site->line);
}

}  // namespace stand_in
