// From CUDA C to C++ that the host compiler takes after the prelude. Every line keeps its number.
#pragma once

#include "nvrtc/tokens.h"

namespace stand_in {

std::string translate(std::string_view source);

// The statement that does what an asm statement with these tokens between its parentheses does.
std::string translate_asm(Tokens);

}  // namespace stand_in
