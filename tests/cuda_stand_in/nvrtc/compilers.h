// The two compilers that a program goes through. Both throw a `Failure` whose message is their log.
#pragma once

#include <string>
#include <vector>

namespace stand_in {

struct Source {
    std::string name, text;
    std::vector<std::string> options;  // all but the architecture
};

// Returns a shared object.
std::string compile_for_host(const Source &, int architecture);

void check_with_real_nvrtc(const Source &);

}  // namespace stand_in
