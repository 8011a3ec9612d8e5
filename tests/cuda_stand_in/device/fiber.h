// Stacks that one host thread switches between, without system calls.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" void stand_in_switch_stacks(void **save, void *resume);

namespace stand_in {

class Fiber {
  public:
    static constexpr size_t max_count = 1024;
    static constexpr size_t stack_bytes = size_t(1) << 20;  // a thread has at most 512 KiB of local memory
    static constexpr size_t all_stacks_bytes = max_count * stack_bytes;

    static void use_stacks_at(char *reserved) { stacks = reserved; }
    static bool is_on_a_stack(const void *address) { return uintptr_t(address) - uintptr_t(stacks) < all_stacks_bytes; }

    // Drops whatever the stack of this number held. The body never returns.
    void start(size_t number, void (*body)());
    void resume() { stand_in_switch_stacks(&resumer, top); }
    void suspend() { stand_in_switch_stacks(&top, resumer); }

  private:
    static inline char *stacks;
    void *top = nullptr, *resumer = nullptr;
};

}  // namespace stand_in
