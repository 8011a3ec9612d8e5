// Copies and fills. All host memory is pageable. The forms without a stream use the legacy one, and wait only as
// much as is documented: a copy to the device may still be under way when cuMemcpyHtoD returns.
#include <cstring>

#include "device/memory.h"
#include "driver/capture.h"
#include "driver/heap.h"

using namespace stand_in;

namespace {

void check_device_range(CUdeviceptr address, size_t bytes) {
    require(is_allocated(address, bytes), CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx are not inside an allocation",
            bytes, address);
}

void check_host_side(const void *host, const Stream &stream) {
    require(host && storage_of(uint64_t(host)) == host, CUDA_ERROR_INVALID_VALUE, "%p is not host memory", host);
    if (stream.is_capturing())
        stream.frontier.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a copy of pageable memory is captured");
}

void copy_to_device(CUdeviceptr to, const void *from, size_t bytes, Stream &stream) {
    if (!bytes) return;
    check_device_range(to, bytes);
    check_host_side(from, stream);
    stream.submit({Work::copy, [to, staged = std::string(static_cast<const char *>(from), bytes)] {
                       staged.copy(global_storage(to, staged.size(), "copy"), staged.size());
                   }});
    count("copies_to_device");
    count("bytes_to_device", bytes);
}

void copy_to_host(void *to, CUdeviceptr from, size_t bytes, Stream &stream) {
    if (!bytes) return;
    check_device_range(from, bytes);
    check_host_side(to, stream);
    stream.submit({Work::copy, [=] { memcpy(to, global_storage(from, bytes, "copy"), bytes); }});
    count("copies_to_host");
    count("bytes_to_host", bytes);
    stream.synchronize();
}

void copy_on_device(CUdeviceptr to, CUdeviceptr from, size_t bytes, Stream &stream) {
    if (!bytes) return;
    check_device_range(to, bytes);
    check_device_range(from, bytes);
    require(to + bytes <= from || from + bytes <= to, CUDA_ERROR_INVALID_VALUE, "the two ranges overlap");
    stream.submit(
        {Work::copy, [=] { memcpy(global_storage(to, bytes, "copy"), global_storage(from, bytes, "copy"), bytes); }});
    count("copies_on_device");
}

}  // namespace

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    return in_context(__func__, [&] {
        stream_of(nullptr).synchronize();
        copy_to_device(to, from, bytes, stream_of(nullptr));
    });
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    return in_context(__func__, [&] { copy_to_host(to, from, bytes, stream_of(nullptr)); });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    return in_context(__func__, [&] { copy_on_device(to, from, bytes, stream_of(nullptr)); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    return in_context(__func__, [&] { copy_to_device(to, from, bytes, stream_of(stream)); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return in_context(__func__, [&] { copy_to_host(to, from, bytes, stream_of(stream)); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return in_context(__func__, [&] { copy_on_device(to, from, bytes, stream_of(stream)); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    return in_context(__func__, [&] {
        if (!bytes) return;
        check_device_range(to, bytes);
        stream_of(stream).submit({Work::fill, [=] { memset(global_storage(to, bytes, "fill"), value, bytes); }});
        count("fills");
    });
}
