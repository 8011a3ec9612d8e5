// An asm statement becomes a call with an array of operands, in the order that the instruction's text has them.
#include <cctype>

#include "device/instructions.h"
#include "driver/api.h"
#include "nvrtc/translate.h"

namespace stand_in {
namespace {

// `"=f"(x)`, or a constant in the instruction's text.
struct Binding {
    char kind;
    bool is_read, is_written;
    std::string expression;
    std::string offset{};  // the `+ 16` of `[%0 + 16]`
};

struct ParsedInstruction {
    std::string opcode, shape;
    std::vector<Binding> operands;
};

std::string string_contents(Tokens literals) {
    std::string text;
    for (Token literal : literals) {
        if (!literal.starts_with('"')) throw SyntaxError{"expected a string in asm"};
        for (size_t i = 1; i + 1 < literal.size(); ++i) text += literal[i] == '\\' ? (++i, ' ') : literal[i];
    }
    return text;
}

Binding parse_binding(Tokens tokens, bool is_output) {
    Tokens literal = before(tokens, "(");
    std::string constraint = string_contents(literal);
    bool is_marked = constraint.starts_with('=') || constraint.starts_with('+');
    if (is_marked != is_output || constraint.size() != 1u + is_marked ||
        Token("hrlfdn").find(constraint.back()) == Token::npos)
        throw SyntaxError{"bad asm constraint \"" + constraint + "\""};
    std::string expression = spell(bracketed(tokens.subspan(literal.size())));
    return {constraint.back(), constraint[0] != '=', is_output, "(" + expression + ")"};
}

Binding parse_operand(Token token, const std::vector<Binding> &bindings) {
    std::string text(token);
    if (text.starts_with("0f") || text.starts_with("0F"))
        return {'f', true, false, "__uint_as_float(0x" + text.substr(2) + "u)"};
    if (isdigit(text[0]) && text.find('.') != text.npos) return {'f', true, false, text + "f"};
    if (isdigit(text[0])) return {'n', true, false, text};
    if (text[0] != '%' || !isdigit(text[1]) || std::stoul(text.substr(1)) >= bindings.size())
        throw SyntaxError{"unknown PTX operand " + text};
    return bindings[std::stoul(text.substr(1))];
}

ParsedInstruction parse_instruction(const std::string &text, const std::vector<Binding> &bindings) {
    std::vector<Token> tokens = tokenize(text, true);
    if (tokens.size() < 2 || before(tokens, ";").size() != tokens.size() - 1)
        throw SyntaxError{"expected one PTX instruction and its semicolon in \"" + text + "\""};
    ParsedInstruction parsed{std::string(tokens[0]), {}, {}};
    for (size_t i = 1; i + 1 < tokens.size(); ++i) {
        if (Token("{}[],").find(tokens[i]) != Token::npos) {
            parsed.shape += tokens[i];
        } else if (tokens[i] == "+" && !parsed.operands.empty()) {
            parsed.operands.back().offset = " + " + parse_operand(tokens[++i], bindings).expression;
        } else {
            parsed.shape += parsed.operands.emplace_back(parse_operand(tokens[i], bindings)).kind;
        }
    }
    return parsed;
}

bool matches(const Instruction &instruction, const ParsedInstruction &parsed) {
    if (instruction.opcode != parsed.opcode || instruction.shape.size() != parsed.shape.size()) return false;
    for (size_t i = 0; i < parsed.shape.size(); ++i) {
        char wanted = instruction.shape[i], given = parsed.shape[i];
        if (tolower(wanted) != given && !(wanted == 'r' && given == 'n')) return false;
    }
    return true;
}

size_t find_instruction(const ParsedInstruction &parsed) {
    for (size_t index = 0; index < instructions().size(); ++index)
        if (matches(instructions()[index], parsed)) return index;
    throw SyntaxError{"unknown PTX instruction " + parsed.opcode + " " + parsed.shape};
}

std::string size_check(const Binding &operand) {
    if (operand.kind == 'n') return "static_assert(" + operand.expression + " || true);";
    return "static_assert(sizeof(" + operand.expression + ") == sizeof stand_in_operands->" + operand.kind +
           ", \"the operand does not fit its asm constraint\");";
}

}  // namespace

std::string translate_asm(Tokens tokens) {
    std::vector<Tokens> sections = split(tokens, ":");
    sections.resize(3);
    std::vector<Binding> bindings;
    for (Tokens output : split(sections[1], ",")) bindings.push_back(parse_binding(output, true));
    for (Tokens input : split(sections[2], ",")) bindings.push_back(parse_binding(input, false));
    ParsedInstruction parsed = parse_instruction(string_contents(sections[0]), bindings);
    size_t index = find_instruction(parsed);

    std::string reads, writes;
    size_t position = 0;
    for (char role : instructions()[index].shape) {
        if (!isalpha(role)) continue;
        const Binding &operand = parsed.operands[position];
        std::string slot = formatted("stand_in_operands[%zu].%c", position++, role == 'n' ? 'r' : tolower(role));
        if (isupper(role) ? !operand.is_written : !operand.is_read)
            throw SyntaxError{parsed.opcode + " uses " + operand.expression + " against its constraint"};
        reads += size_check(operand);
        const char *cast = role == 'l' ? "(unsigned long long)" : "";
        if (isupper(role))
            writes += operand.expression + " = " + slot + ";";
        else
            reads += slot + " = " + cast + operand.expression + operand.offset + ";";
    }
    return formatted("do { stand_in::Operand stand_in_operands[%zu];", position + 1) + reads +
           formatted("stand_in_instruction(%zu, stand_in_operands, __LINE__);", index) + writes + "} while (0)";
}

}  // namespace stand_in
