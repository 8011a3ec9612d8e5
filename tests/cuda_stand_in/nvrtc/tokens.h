// Just enough lexing to find the constructs that are rewritten, in C++ and in PTX.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stand_in {

// Tokens are views of the source, so they also say where they are.
using Token = std::string_view;
using Tokens = std::span<const Token>;

struct SyntaxError {
    std::string message;
};

// Words and numbers (with dots too, if they are PTX's), literals and single other characters; comments are dropped.
std::vector<Token> tokenize(std::string_view source, bool is_ptx = false);

// The tokens inside the bracket that the given ones start with.
Tokens bracketed(Tokens);

// The tokens before the first separator outside brackets, or all of them.
Tokens before(Tokens, Token separator);

// No tokens make no parts.
std::vector<Tokens> split(Tokens, Token separator);

// The text on one line.
std::string spell(Tokens);

}  // namespace stand_in
