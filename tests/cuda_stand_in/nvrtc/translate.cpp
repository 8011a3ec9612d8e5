#include "nvrtc/translate.h"

#include <algorithm>

#include "driver/api.h"

namespace stand_in {
namespace {

constexpr int max_parameter_bytes = 4096;  // what every driver and architecture takes

Tokens after(Tokens tokens, Tokens part) { return {part.data() + part.size(), tokens.data() + tokens.size()}; }

// Each `rewrite_` function is given the tokens from its construct to the end of the source.
class Translator {
  public:
    explicit Translator(std::string_view source) : source(source), copied(source.begin()) {}

    std::string run() {
        std::vector<Token> tokens = tokenize(source);
        for (size_t i = 0; i < tokens.size(); ++i) {
            if (tokens[i].begin() < copied) continue;
            try {
                visit(Tokens(tokens).subspan(i));
            } catch (const SyntaxError &error) {
                auto line = 1 + std::count(source.begin(), tokens[i].begin(), '\n');
                throw SyntaxError{formatted("line %td: error: ", line) + error.message + "\n"};
            }
        }
        return output.append(copied, source.end()) + "\n" + entry_points +
               "static const stand_in::Kernel stand_in_kernels[] = {" + kernel_table + "{}};\n" +
               "extern \"C\" __attribute__((visibility(\"default\"))) const stand_in::Program stand_in_program = "
               "{stand_in_kernels, __start_shared_arrays, __stop_shared_arrays, __ehdr_start, _end};\n";
    }

  private:
    std::string_view source;
    const char *copied;
    std::string output, entry_points, kernel_table;

    void visit(Tokens rest) {
        if (rest.size() < 3) return;
        if (rest[0] == "asm" || rest[0] == "__asm__") rewrite_asm(rest);
        if (rest[0] == "extern" && rest[1] == "__shared__") rewrite_dynamic_shared(rest);
        if (rest[0] == "__shared__") rewrite_static_shared(rest);
        if (rest[0] == "extern" && rest[1] == "\"C\"" && rest[2] == "__global__") add_kernel(rest.subspan(3));
    }

    void replace(Token first, Token last, const std::string &text) {
        output.append(copied, first.begin()).append(text).append(std::count(first.begin(), last.end(), '\n'), '\n');
        copied = last.end();
    }

    void rewrite_asm(Tokens rest) {
        Tokens inside = bracketed(after(rest, before(rest, "(")));
        replace(rest[0], after(rest, inside)[0], translate_asm(inside));
    }

    struct Declaration {
        std::string type, name, extents;
    };

    // Every shared array is placed at an alignment that suits anything, so `__align__` is dropped.
    static Declaration parse_shared(Tokens tokens) {
        if (tokens.size() > 1 && tokens[0] == "__align__")
            tokens = after(tokens, bracketed(tokens.subspan(1))).subspan(1);
        Tokens head = before(tokens, "[");
        if (head.size() < 2 || split(tokens, ",").size() > 1)
            throw SyntaxError{"expected the declaration of one shared variable"};
        return {spell(head.first(head.size() - 1)), std::string(head.back()), spell(after(tokens, head))};
    }

    void rewrite_dynamic_shared(Tokens rest) {
        Tokens statement = before(rest, ";");
        auto [type, name, extents] = parse_shared(statement.subspan(2));
        replace(rest[0], statement.back(), type + " *const " + name + " = (" + type + " *)stand_in_dynamic_shared");
    }

    void rewrite_static_shared(Tokens rest) {
        Tokens statement = before(rest, ";");
        auto [type, name, extents] = parse_shared(statement.subspan(1));
        std::string record = "stand_in_shared_" + name;
        replace(rest[0], statement.back(),
                "static stand_in::SharedArray " + record + " __attribute__((section(\"shared_arrays\"), used)) = " +
                    "{__func__, sizeof(" + type + extents + "), nullptr}; auto &" + name + " = *(" + type + " (*)" +
                    extents + ")" + record + ".address");
    }

    // Adds a function that unpacks the arguments, and a row of the program's table.
    void add_kernel(Tokens rest) {
        std::string max_threads = "~0u";
        Tokens head = before(rest, "(");
        if (!head.empty() && head.back() == "__launch_bounds__") {
            Tokens bounds = bracketed(after(rest, head));
            max_threads = spell(before(bounds, ","));
            head = before(after(rest, bounds).subspan(1), "(");
        }
        if (head.empty()) throw SyntaxError{"expected the name of a kernel"};
        std::string name(head.back()), arguments, parameters, members;
        int position = 0;
        for (Tokens parameter : split(bracketed(after(rest, head)), ",")) {
            if (parameter.size() < 2) throw SyntaxError{"expected a parameter with a name"};
            std::string type = spell(parameter.first(parameter.size() - 1));
            arguments += (position ? ", *(" : "*(") + type + formatted(" *)&arguments[%d]", position);
            parameters += "{sizeof(" + type + (std::ranges::count(parameter, "*") ? "), true}, " : "), false}, ");
            members += type + formatted(" p%d; static_assert(sizeof p%d <= 8, \"not a scalar\");", position, position);
            ++position;
        }
        entry_points += "struct stand_in_block_" + name + " {" + members + "}; static_assert(sizeof(stand_in_block_" +
                        name + formatted(") <= %d, \"the parameters are too large\");\n", max_parameter_bytes);
        entry_points +=
            "static const stand_in::Parameter stand_in_parameters_" + name + "[] = {" + parameters + "{}};\n";
        entry_points += "__attribute__((no_sanitize(\"kernel-address\", \"alignment\"))) static void stand_in_enter_" +
                        name + "(const stand_in::Operand *arguments) { ::" + name + "(" + arguments + "); }\n";
        kernel_table += "{\"" + name + "\", stand_in_enter_" + name + ", " + max_threads + ", stand_in_parameters_" +
                        name + "}, ";
    }
};

}  // namespace

std::string translate(std::string_view source) { return Translator(source).run(); }

}  // namespace stand_in
