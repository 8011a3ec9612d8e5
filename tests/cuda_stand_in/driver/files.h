#pragma once

#include <string>
#include <string_view>

namespace stand_in {

// A file with a name of its own, removed with this object.
class TemporaryFile {
  public:
    explicit TemporaryFile(std::string_view contents = {});
    TemporaryFile(const TemporaryFile &) = delete;
    ~TemporaryFile();

    const char *path() const { return name.c_str(); }
    std::string read() const;

  private:
    std::string name;
};

// Where the three libraries are.
std::string build_directory();

}  // namespace stand_in
