// What a compiled program and the device that runs it agree on. Every program includes this, so it includes nothing.
#pragma once

namespace stand_in {

struct Index {
    unsigned x, y, z;
};

struct Place {
    Index thread, block, block_size, grid_size;
};

// An argument of a kernel or an operand of a PTX instruction. The members are named after the asm constraints.
union Operand {
    unsigned long long l;
    unsigned r;
    unsigned short h;
    float f;
    double d;
};

struct Parameter {
    unsigned bytes;
    bool is_pointer;
};

struct Kernel {
    const char *name;
    void (*enter)(const Operand *arguments);
    unsigned max_threads;
    const Parameter *parameters;  // ends with one of no bytes
};

// These are gathered in a section of their own. The alignment keeps the compiler from padding between them.
struct alignas(32) SharedArray {
    const char *kernel;
    unsigned long bytes;
    void *address;  // set for each launch
};

struct Program {
    const Kernel *kernels;  // ends with one of no name
    SharedArray *shared_begin, *shared_end;
    const char *image_begin, *image_end;
};

enum class Shuffle { index, butterfly, up, down };

}  // namespace stand_in

extern "C" {
extern stand_in::Place stand_in_place;
extern void *stand_in_dynamic_shared;

void stand_in_sync_threads(int line);
void stand_in_sync_warp(unsigned mask, int line);
unsigned stand_in_ballot(unsigned mask, bool vote, int line);
unsigned long long stand_in_shuffle(stand_in::Shuffle, unsigned mask, unsigned long long bits, int lane, int width,
                                    int line);
unsigned long stand_in_shared_offset(const void *address);
void stand_in_instruction(int index, stand_in::Operand *operands, int line);
[[noreturn]] void stand_in_trap();
}
