// The PTX instructions that the device knows.
#pragma once

#include <span>
#include <string_view>

#include "device/abi.h"

namespace stand_in {

struct Instruction {
    std::string_view opcode;
    // The operands as PTX groups them, each as its asm constraint: upper case if written, `n` for a constant.
    std::string_view shape;
    void (*execute)(Operand *, int line);
};

std::span<const Instruction> instructions();

}  // namespace stand_in
