#include "device/fiber.h"

#include <sys/mman.h>

#include <algorithm>

#include "driver/api.h"

// A switch saves the registers that a call preserves, changes stacks, and restores them from the other stack.
#if defined(__x86_64__)
constexpr size_t frame_words = 8, return_address_word = 6;  // the last word aligns the stack as a call would
asm(R"(
    .pushsection .text
    .globl stand_in_switch_stacks
    .hidden stand_in_switch_stacks
stand_in_switch_stacks:
    .irp saved, rbp, rbx, r12, r13, r14, r15
    push %\saved
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp saved, r15, r14, r13, r12, rbx, rbp
    pop %\saved
    .endr
    ret
    .popsection
)");
#elif defined(__aarch64__)
constexpr size_t frame_words = 20, return_address_word = 11;
asm(R"(
    .macro stand_in_each_pair move
    \move x19, x20, [sp, 0]
    \move x21, x22, [sp, 16]
    \move x23, x24, [sp, 32]
    \move x25, x26, [sp, 48]
    \move x27, x28, [sp, 64]
    \move x29, x30, [sp, 80]
    \move d8, d9, [sp, 96]
    \move d10, d11, [sp, 112]
    \move d12, d13, [sp, 128]
    \move d14, d15, [sp, 144]
    .endm
    .pushsection .text
    .balign 4
    .globl stand_in_switch_stacks
    .hidden stand_in_switch_stacks
stand_in_switch_stacks:
    sub sp, sp, 160
    stand_in_each_pair stp
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    stand_in_each_pair ldp
    add sp, sp, 160
    ret
    .popsection
)");
#else
#error "the stand-in switches stacks on x86-64 and AArch64 only"
#endif

namespace stand_in {

void Fiber::start(size_t number, void (*body)()) {
    constexpr size_t guard_bytes = 1 << 16;
    char *bottom = stacks + number * stack_bytes;
    if (!top)
        require(mprotect(bottom + guard_bytes, stack_bytes - guard_bytes, PROT_READ | PROT_WRITE) == 0,
                CUDA_ERROR_OUT_OF_MEMORY, "cannot map a stack");
    size_t stagger = number % 64 * 576;  // or the tops of all stacks would compete for the same cache sets
    void **frame = reinterpret_cast<void **>(bottom + stack_bytes - stagger) - frame_words;
    std::fill_n(frame, frame_words, nullptr);
    frame[return_address_word] = reinterpret_cast<void *>(body);
    top = frame;
}

}  // namespace stand_in
