import re
from pathlib import Path

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeDeps, CMakeToolchain, cmake_layout
from conan.tools.files import copy

required_conan_version = ">=2"


class Reprise(ConanFile):
    name = "reprise"
    description = "Capture GPU work once, save it as JSON, and call it in another program"
    license = "MIT"
    topics = ("cuda", "cuda-graphs", "header-only")

    package_type = "header-library"
    settings = "os", "arch", "compiler", "build_type"
    options = {"with_bench": [True, False]}
    default_options = {"with_bench": False}

    def set_version(self):
        project = Path(self.recipe_folder, "../CMakeLists.txt").read_text()
        self.version = re.search(r"^\s+VERSION (\S+)$", project, re.MULTILINE)[1]

    def export_sources(self):
        root = Path(self.recipe_folder).parent
        for folder in ("cmake", "include", "src"):
            copy(self, "*", root / folder, Path(self.export_sources_folder, folder))
        for name in ("CMakeLists.txt", "LICENSE"):
            copy(self, name, root, self.export_sources_folder)

    def requirements(self):
        self.requires("nlohmann_json/[>=3.11 <4]")
        if self.options.with_bench:
            self.requires("cli11/[>=2.1 <3]")

    def validate(self):
        if self.settings.compiler.get_safe("cppstd"):
            check_min_cppstd(self, 20)

    def package_id(self):
        self.info.clear()

    def layout(self):
        cmake_layout(self)

    def generate(self):
        toolchain = CMakeToolchain(self)
        # The same files are installed whatever these are; each user of the package chooses anew.
        for option in ("WITH_CUDA", "WITH_BENCH", "BUILD_EXAMPLES", "BUILD_TRITON"):
            toolchain.cache_variables[f"REPRISE_{option}"] = False
        toolchain.generate()
        CMakeDeps(self).generate()

    def build(self):
        CMake(self).configure()

    def package(self):
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder, "licenses"))

    def package_info(self):
        # Our own package file finds the CUDA Toolkit; one that Conan wrote would not.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["share/reprise/cmake"]
        self.cpp_info.bindirs = []
        self.cpp_info.libdirs = []
