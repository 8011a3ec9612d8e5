#include "driver/heap.h"

#include <sys/mman.h>

#include <bit>

#include "device/memory.h"
#include "driver/capture.h"

using namespace stand_in;

namespace {

constexpr size_t alignment = 256, min_gap = 1024;

struct Allocation {
    size_t bytes;
    bool is_from_pool;
};

struct FreeSlot {
    uint64_t address;
    Mark freed_at;
};

struct Pool {};  // all pools draw on the one heap

std::map<uint64_t, Allocation> allocations;
std::map<size_t, std::vector<FreeSlot>> free_slots;  // by size
size_t allocated_bytes, used_address_space;
Handles<CUmemoryPool, Pool> pools("pool", CUDA_ERROR_INVALID_VALUE);

size_t slot_bytes(size_t bytes) { return std::bit_ceil(bytes + min_gap); }

// A stream may have back at once what it freed itself, and anything else only when the free has happened.
uint64_t take_slot(size_t bytes, const Stream *stream) {
    auto &slots = free_slots[bytes];
    for (size_t i = slots.size(); i-- > 0;) {
        if (!slots[i].freed_at.is_reached() && slots[i].freed_at.stream.get() != stream) continue;
        uint64_t address = slots[i].address;
        slots.erase(slots.begin() + i);
        return address;
    }
    require(used_address_space + bytes < address_space_bytes - 4 * shared_window_bytes, CUDA_ERROR_OUT_OF_MEMORY,
            "the address space is used up");
    uint64_t address = heap_start() + used_address_space + alignment;  // an odd multiple: no more than is promised
    used_address_space += bytes;
    return address;
}

void account(long long allocation_count, long long bytes) {
    allocated_bytes += bytes;
    count("live_allocations", allocation_count);
    count("live_bytes", bytes);
}

uint64_t reserve(size_t bytes, const Stream *stream) {
    size_t capacity = device_capacity();
    require(bytes <= capacity && allocated_bytes + bytes <= capacity, CUDA_ERROR_OUT_OF_MEMORY,
            "%zu bytes are wanted, and %zu of %zu are in use", bytes, allocated_bytes, capacity);
    uint64_t address = take_slot(slot_bytes(bytes), stream);
    allocations[address] = {bytes, stream != nullptr};
    account(1, bytes);
    count("allocations");
    return address;
}

Allocation allocation_at(uint64_t address) {
    auto found = allocations.find(address);
    require(found != allocations.end(), CUDA_ERROR_INVALID_VALUE, "%#lx is not the start of an allocation", address);
    return found->second;
}

void release(uint64_t address, Mark freed_at) {
    size_t bytes = allocations.extract(address).mapped().bytes;
    free_slots[slot_bytes(bytes)].push_back({address, std::move(freed_at)});
    account(-1, -bytes);
}

void begin_life(uint64_t address, size_t bytes) {
    permit(storage_of(address), bytes);
    poison(storage_of(address), bytes);
}

void end_life(uint64_t address, size_t bytes) {
    constexpr size_t worth_returning = 32 << 20, page = 1 << 16;
    char *storage = storage_of(address);
    forbid(storage, bytes);
    if (bytes >= worth_returning)
        madvise(storage + (-uintptr_t(storage) & (page - 1)), bytes - 2 * page, MADV_DONTNEED);
}

Stream &uncaptured_stream(CUstream handle) {
    Stream &stream = stream_of(handle);
    if (stream.is_capturing())
        stream.frontier.capture->spoil(CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks the memory nodes of graphs");
    return stream;
}

}  // namespace

bool stand_in::is_allocated(uint64_t address, size_t bytes) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return false;
    const auto &[start, allocation] = *std::prev(after);
    return bytes <= allocation.bytes && address - start <= allocation.bytes - bytes;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    return in_context(__func__, [&] {
        refuse_during_strict_capture();
        require(address && bytes, CUDA_ERROR_INVALID_VALUE, "the pointer is null or the size is zero");
        *address = reserve(bytes, nullptr);
        begin_life(*address, bytes);
    });
}

CUresult cuMemFree(CUdeviceptr address) {
    return in_context(__func__, [&] {
        if (!address) return;
        refuse_during_strict_capture();
        Allocation allocation = allocation_at(address);
        if (!allocation.is_from_pool) finish_all_streams();
        end_life(address, allocation.bytes);
        release(address, {});
    });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool, CUstream handle) {
    return in_context(__func__, [&] {
        pools[pool];
        Stream &stream = uncaptured_stream(handle);
        output(address) = 0;
        if (!bytes) return;
        *address = reserve(bytes, &stream);
        stream.submit({Work::bookkeeping, [start = *address, bytes] { begin_life(start, bytes); }});
    });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
    return in_context(__func__, [&] {
        Stream &stream = uncaptured_stream(handle);
        if (!address) return;
        size_t bytes = allocation_at(address).bytes;
        stream.submit({Work::bookkeeping, [=] { end_life(address, bytes); }});
        release(address, stream.end());
    });
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    return in_context(__func__, [&] {
        const CUmemLocation &location = output(properties).location;
        require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                    location.type == CU_MEM_LOCATION_TYPE_DEVICE && location.id == 0,
                CUDA_ERROR_INVALID_VALUE, "a pool must be of pinned memory on device 0");
        for (unsigned char byte : properties->reserved)
            require(byte == 0, CUDA_ERROR_INVALID_VALUE, "the reserved bytes must be zero");
        output(pool) = pools.add();
    });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    return in_context(__func__, [&] { pools.remove(pool); });
}

// The heap keeps no reserve that a threshold or a trim could change, so these two only check their arguments.
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    return in_context(__func__, [&] {
        pools[pool];
        require(value && attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
                    attribute <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                CUDA_ERROR_INVALID_VALUE, "attribute %d cannot be set to this", attribute);
    });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t) {
    return in_context(__func__, [&] { pools[pool]; });
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    return in_context(__func__, [&] {
        output(total) = device_capacity();
        output(free) = *total - std::min(*total, allocated_bytes);
    });
}
