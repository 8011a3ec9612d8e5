#include <cuda.h>

namespace {

struct Description {
    CUresult code;
    const char *name, *text;
};

#define DESCRIBE(code, text) {code, #code, text}
constexpr Description descriptions[] = {
    DESCRIBE(CUDA_SUCCESS, "no error"),
    DESCRIBE(CUDA_ERROR_INVALID_VALUE, "an argument is invalid"),
    DESCRIBE(CUDA_ERROR_OUT_OF_MEMORY, "the device is out of memory"),
    DESCRIBE(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialized"),
    DESCRIBE(CUDA_ERROR_DEINITIALIZED, "the driver is shutting down"),
    DESCRIBE(CUDA_ERROR_NO_DEVICE, "there is no CUDA device"),
    DESCRIBE(CUDA_ERROR_INVALID_DEVICE, "there is no such device"),
    DESCRIBE(CUDA_ERROR_INVALID_IMAGE, "the image is invalid"),
    DESCRIBE(CUDA_ERROR_INVALID_CONTEXT, "the context is invalid"),
    DESCRIBE(CUDA_ERROR_NO_BINARY_FOR_GPU, "the image is for another architecture"),
    DESCRIBE(CUDA_ERROR_INVALID_HANDLE, "a handle is invalid"),
    DESCRIBE(CUDA_ERROR_ILLEGAL_STATE, "the call does not fit the object's state"),
    DESCRIBE(CUDA_ERROR_NOT_FOUND, "the name was not found"),
    DESCRIBE(CUDA_ERROR_NOT_READY, "the work is not complete"),
    DESCRIBE(CUDA_ERROR_ILLEGAL_ADDRESS, "the device accessed an illegal address"),
    DESCRIBE(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the launch needs too many resources"),
    DESCRIBE(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was destroyed"),
    DESCRIBE(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the device met an illegal instruction"),
    DESCRIBE(CUDA_ERROR_MISALIGNED_ADDRESS, "the device accessed a misaligned address"),
    DESCRIBE(CUDA_ERROR_INVALID_ADDRESS_SPACE, "an address is in the wrong space"),
    DESCRIBE(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed"),
    DESCRIBE(CUDA_ERROR_NOT_SUPPORTED, "the operation is not supported"),
    DESCRIBE(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "the driver does not match the system"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call is not allowed during a capture"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_MERGE, "two captures would be merged"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began in another stream"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "the capture has a fork that was not joined"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a dependency crosses the edge of a capture"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    DESCRIBE(CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread"),
    DESCRIBE(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "the graph cannot be updated"),
    DESCRIBE(CUDA_ERROR_UNKNOWN, "the cause is unknown"),
};

CUresult describe(CUresult code, const char *Description::*part, const char **text) {
    *text = nullptr;
    for (const Description &description : descriptions)
        if (description.code == code) *text = description.*part;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuGetErrorName(CUresult code, const char **text) { return describe(code, &Description::name, text); }
CUresult cuGetErrorString(CUresult code, const char **text) { return describe(code, &Description::text, text); }
