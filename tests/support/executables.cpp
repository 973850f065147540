
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <system_error>

#include "support/executables.hpp"

namespace reprise::test {

TemporaryFile::TemporaryFile() {
  std::string folder = std::filesystem::temp_directory_path() / "reprise-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  path_ = folder + "/executable.json";
}

TemporaryFile::~TemporaryFile() {
  std::error_code ignored;
  std::filesystem::remove_all(path_.parent_path(), ignored);
}

std::string TemporaryFile::read() const {
  std::ifstream in(path_, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

void TemporaryFile::write(const std::string& contents) const {
  std::ofstream(path_, std::ios::binary) << contents;
}

std::optional<std::filesystem::path> next_file_in(const char* variable) {
  const std::filesystem::path folder = environment(variable);
  if (folder.empty()) return std::nullopt;
  static std::map<std::string, int> counts;
  const std::string name = Catch::getResultCapture().getCurrentTestName();
  return folder / name / (std::to_string(counts[name]++) + ".json");
}

}  // namespace reprise::test
