// The device's address space, and which of its bytes may be accessed.
//
// The addresses that the host is given lie in a range that is mapped without access, so the host faults on them.
// Their storage lies at a fixed distance, which is added to the pointer arguments of a kernel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stand_in {

constexpr size_t address_space_bytes = size_t(1) << 37;
constexpr size_t shared_window_bytes = size_t(1) << 24;  // the start of the space; the heap is the rest

void map_address_space();
uint64_t heap_start();
char *shared_window();

// An address that is not the device's is returned as it is, to be reported when it is accessed.
char *storage_of(uint64_t address);

// The start is 16-byte aligned.
void permit(char *storage, size_t bytes);
void forbid(char *storage, size_t bytes);

// All bits set: a NaN in every float format, and -1 as an index.
void poison(void *storage, size_t bytes);

// These fault unless all the bytes are inside a live allocation, or inside one shared array.
char *global_storage(uint64_t address, size_t bytes, const char *access);
void check_global(const char *storage, size_t bytes, size_t alignment, const char *access);
char *shared_storage(uint64_t offset, size_t bytes, size_t alignment, const char *access);

// A kernel may also access the constants of its program.
void set_running_image(const char *begin, const char *end);

}  // namespace stand_in
