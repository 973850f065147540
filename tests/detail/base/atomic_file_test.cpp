#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>
#include <string>

#include "detail/format/files.hpp"

using namespace format_test;

TEST_CASE("a path that is no file is refused by name", "[format]") {
  const Folder folder;
  const fs::path pipe = folder.path / "pipe";
  REQUIRE(::mkfifo(pipe.c_str(), 0600) == 0);
  const Contents sample = small_sample();
  CHECK_THROWS_MATCHES(FileReader(folder.file), Error, naming(folder.file, "No such file"));
  CHECK_THROWS_MATCHES(FileReader(folder.path), Error, naming(folder.path, "it is a folder"));
  CHECK_THROWS_MATCHES(FileReader(pipe), Error, naming(pipe, "it is a pipe"));
  CHECK_THROWS_MATCHES(sample.write(folder.path), Error, naming(folder.path, "it is a folder"));
  CHECK_THROWS_MATCHES(sample.write(pipe), Error, naming(pipe, "it is a pipe"));
  CHECK_THROWS_MATCHES(sample.write(pipe / "a"), Error, naming(pipe / "a", "Not a directory"));
  CHECK_THROWS_MATCHES(sample.write(""), Error, naming("", "the path names no file"));
}

TEST_CASE("saving makes missing folders, follows a link and keeps permissions", "[format]") {
  const Folder folder;
  const fs::path deep = folder.path / "a" / "b" / "c.json";
  small_sample().write(deep);
  constexpr auto mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(deep, mode);
  fs::create_symlink(deep, folder.file);
  full_sample().write(folder.file);
  CHECK(fs::is_symlink(folder.file));
  CHECK(contents_of(FileReader(deep)) == full_sample());
  CHECK(fs::status(deep).permissions() == mode);
}

TEST_CASE("a save that fails leaves the earlier file, and nothing else", "[format]") {
  const Folder folder;
  small_sample().write(folder.file);
  Contents sample = full_sample();
  const auto saying = [&](const std::string& cause) { return naming(folder.file, cause); };

  SECTION("a buffer cannot be read") {
    const auto read = [](auto, auto, auto) { throw std::domain_error("lost"); };
    CHECK_THROWS_AS(write_file(folder.file, sample.package, read), std::domain_error);
  }
  SECTION("a node calls the host") {
    sample.function().variants.edit()[0].first.graph.nodes[3] = {HostOp{}, two_words(1, 2)};
    CHECK_THROWS_MATCHES(sample.write(folder.file), CaptureError, saying("node 3"));
  }
  SECTION("the program is invalid") {
    sample.package.code.kernels.pop_back();
    CHECK_THROWS_MATCHES(sample.write(folder.file), FormatError,
                         saying("a node runs kernel 1 of 1"));
  }
  SECTION("text is not UTF-8") {
    for (const char* bad :
         {"\xe9", "\xe9zz", "\x80", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
      sample.function().metadata["author"] = std::string("Ren") + bad;
      CHECK_THROWS_MATCHES(sample.write(folder.file), ArgumentError,
                           saying("names and metadata must be UTF-8"));
      CHECK_THROWS_WITH(sample.write(folder.file), ContainsSubstring("after \"Ren\""));
    }
  }
  SECTION("there is no more room") {
    // In a child, since the limit would also stop the test's own log.
    const pid_t child = ::fork();
    if (child == 0) {
      std::signal(SIGXFSZ, SIG_IGN);
      const rlimit limit{1000, 1000};
      ::setrlimit(RLIMIT_FSIZE, &limit);
      try {
        sample.write(folder.file);
      } catch (const Error& error) {
        ::_exit(saying("File too large").match(error) ? 0 : 2);
      }
      ::_exit(1);
    }
    int status = -1;
    REQUIRE(::waitpid(child, &status, 0) == child);
    CHECK(status == 0);
  }
  CHECK(contents_of(FileReader(folder.file)) == small_sample());
  CHECK(folder.entries() == 1);
}

TEST_CASE("a process killed while saving leaves the earlier file whole", "[format]") {
  const Folder folder;
  small_sample().write(folder.file);
  const Contents sample = full_sample();
  const pid_t child = ::fork();
  if (child == 0) {
    write_file(folder.file, sample.package, [](auto, auto, auto) { ::raise(SIGKILL); });
    ::_exit(0);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(WIFSIGNALED(status));
  CHECK(contents_of(FileReader(folder.file)) == small_sample());
}

TEST_CASE("two saves to one path do not mix, with either kind of temporary", "[format]") {
  using Temporary = AtomicFile::Temporary;
  for (const Temporary kind : {Temporary::unnamed_if_possible, Temporary::named}) {
    const Folder folder;
    {
      AtomicFile kept(folder.file, kind);
      AtomicFile dropped(folder.file, kind);
      kept.append("kept");
      dropped.append("dropped");
      CHECK_FALSE(fs::exists(folder.file));
      kept.commit();
    }
    CHECK(text_of(folder.file) == "kept");
    CHECK(folder.entries() == 1);
  }
}
