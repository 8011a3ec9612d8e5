#include "nvrtc/tokens.h"

#include <cctype>

namespace stand_in {
namespace {

int nesting_change(Token token) {
    return (token == "(" || token == "[" || token == "{") - (token == ")" || token == "]" || token == "}");
}

size_t end_of(std::string_view source, size_t start, std::string_view terminator) {
    size_t found = source.find(terminator, start);
    return found == source.npos ? source.size() : found + terminator.size();
}

}  // namespace

std::vector<Token> tokenize(std::string_view source, bool is_ptx) {
    auto is_word = [&](unsigned char c) { return isalnum(c) || c == '_' || (is_ptx && (c == '.' || c == '%')); };
    std::vector<Token> tokens;
    for (size_t start = 0, end; start < source.size(); start = end) {
        unsigned char first = source[start];
        end = start + 1;
        if (source.substr(start, 2) == "//") {
            end = end_of(source, start, "\n");
        } else if (source.substr(start, 2) == "/*") {
            end = end_of(source, start + 2, "*/");
        } else if (!isspace(first)) {
            if (first == '"' || first == '\'') {
                while (end < source.size() && source[end] != first) end += source[end] == '\\' ? 2 : 1;
                ++end;
            } else if (is_word(first)) {
                while (end < source.size() && is_word(source[end])) ++end;
            }
            tokens.push_back(source.substr(start, end - start));
        }
    }
    return tokens;
}

Tokens bracketed(Tokens tokens) {
    int depth = 0;
    for (size_t i = 0; i < tokens.size(); ++i) {
        depth += nesting_change(tokens[i]);
        if (depth > 0) continue;
        if (i == 0) break;
        return tokens.subspan(1, i - 1);
    }
    throw SyntaxError{"expected a pair of brackets"};
}

Tokens before(Tokens tokens, Token separator) {
    int depth = 0;
    for (size_t i = 0; i < tokens.size(); ++i) {
        if (depth == 0 && tokens[i] == separator) return tokens.first(i);
        depth += nesting_change(tokens[i]);
    }
    return tokens;
}

std::vector<Tokens> split(Tokens tokens, Token separator) {
    std::vector<Tokens> parts;
    if (tokens.empty()) return parts;
    for (size_t start = 0; start <= tokens.size(); start += parts.back().size() + 1)
        parts.push_back(before(tokens.subspan(start), separator));
    return parts;
}

std::string spell(Tokens tokens) {
    std::string text;
    for (size_t i = 0; i < tokens.size(); ++i) {
        if (i > 0 && tokens[i - 1].end() != tokens[i].begin()) text += ' ';
        text += tokens[i];
    }
    return text;
}

}  // namespace stand_in
