"""The tarball and the wheel, away from the checkout and the toolchain, and programs that are built against them."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.library import TREE, example
from support.program import ROOT
from support.scripted_models import scripted_model
from tokenizers import Tokenizer

LICENSED = {"ingot", "openssl", "simdjson", "libhwy", "libutf8proc", "libedit", "cli11", "nlohmann_json", "cpp-httplib"}
LICENSED |= {"wgpu-native", "libpng", "libjpeg-turbo", "pcre2-static"}


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def tools():
    return Path(run(sys.executable, ROOT / "toolchain" / "environment.py", "install", "build").strip())


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return shutil.copytree(TREE, tmp_path_factory.mktemp("moved") / "ingot", symlinks=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("models") / "m", {"1": ["alpha", " beta"]})


def build_c(source, tree, tools, program):
    flags = run(tools / "bin" / "pkg-config", "--cflags", "--libs", tree / "lib" / "pkgconfig" / "ingot.pc").split()
    compiler = shutil.which("cc") or next(tools.glob("bin/*-linux-gnu-gcc"))
    run(compiler, "-std=c11", "-Wall", "-Wextra", "-Werror", "-pedantic", source, "-o", program, *flags)
    return program


def test_the_tree_needs_only_the_system_and_carries_its_licences(tree, tools, model):
    for binary in [tree / "bin" / "ingot", *tree.glob("lib/*.so*")]:
        loaded = run("ldd", binary)
        assert "not found" not in loaded
        assert str(tools) not in loaded
        needs = run(next(tools.glob("bin/*-linux-gnu-readelf")), "--version-info", binary).split("Version needs")[1]
        for library, newest in {"GLIBC_2": 28, "GLIBCXX_3.4": 24}.items():
            assert all(int(version) <= newest for version in re.findall(rf"{library}\.(\d+)", needs)), binary
    assert {path.parent.name for path in tree.glob("share/licenses/*/*")} > LICENSED
    assert run(tree / "bin" / "ingot", "run", model, "-p", "1") == "alpha beta\n"


def test_the_library_shows_the_functions_of_its_header_and_no_others(tree, tools):
    symbols = run(next(tools.glob("bin/*-linux-gnu-nm")), "-Dj", "--defined-only", tree / "lib" / "libingot.so").split()
    assert set(symbols) == set(re.findall(r" (ingot_\w+)\(", (tree / "include" / "ingot" / "ingot.h").read_text()))


def test_the_manuals_c_program_builds_with_pkg_config(tree, tools, model, tmp_path):
    (tmp_path / "chat.c").write_text(example("library.md", "c"))
    program = build_c(tmp_path / "chat.c", tree, tools, tmp_path / "chat")
    assert run(program, model, "1") == "alpha beta\n"
    failed = subprocess.run([program, tmp_path / "absent"], capture_output=True)
    assert (failed.returncode, failed.stdout, b"absent" in failed.stderr) == (2, b"", True)


def test_token_ids_may_come_as_an_array(tree, tools, model, tmp_path):
    source = example("library.md", "c").replace("ingot_chat(model, &question, 1,", "ingot_detokenize(model, ids, 2,")
    source = re.sub(r'"\{.*\}"', "NULL", re.sub("const ingot_message.*", "const int32_t ids[] = {65, argc};", source))
    (tmp_path / "ids.c").write_text(source)
    expected = Tokenizer.from_file(str(model / "tokenizer.json")).decode([65, 2], skip_special_tokens=False)
    assert run(build_c(tmp_path / "ids.c", tree, tools, tmp_path / "ids"), model) == expected + "\n"


def test_the_manuals_cpp_program_builds_with_cmake(tree, tools, model, tmp_path):
    (tmp_path / "chat.cpp").write_text(example("library.md", "cpp"))
    (tmp_path / "CMakeLists.txt").write_text(example("library.md", "cmake"))
    compiler = shutil.which("c++") or next(tools.glob("bin/*-linux-gnu-g++"))
    cmake, environment = tools / "bin" / "cmake", {**os.environ, "CXX": str(compiler)}
    run(cmake, "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={tree}", env=environment)
    run(cmake, "--build", tmp_path / "build")
    assert run(tmp_path / "build" / "chat", model, input='"é\\\t\0 1\n1\n') == "alpha beta\n" * 2


def test_an_allocation_of_any_size_may_fail(tree, tools, model, tmp_path):
    program = build_c(ROOT / "tests" / "library" / "failing_allocations.c", tree, tools, tmp_path / "failing")
    assert int(run(program, model, 1 if os.environ.get("INGOT_SLOW_TESTS") else 40)) > 50


@pytest.mark.skipif(not os.environ.get("INGOT_SLOW_TESTS"), reason="builds a wheel (INGOT_SLOW_TESTS=1)")
def test_the_wheel_installs_the_package_and_the_command(model, tmp_path):
    checkout = tmp_path / "checkout"
    run("git", "clone", ROOT, checkout)
    run("make", "package", cwd=checkout)
    (wheel,), (tarball,) = (list(checkout.glob(f"build/dist/*.{ending}")) for ending in ("whl", "tar.gz"))
    assert {Path(name).parent.name for name in zipfile.ZipFile(wheel).namelist() if "/licenses/" in name} > LICENSED
    run("tar", "-xf", tarball, "-C", tmp_path)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv" / "bin" / "pip", "install", wheel)
    shutil.rmtree(checkout)
    for program in (tmp_path / "venv" / "bin" / "ingot", *tmp_path.glob("ingot-*/bin/ingot")):
        assert run(program, "run", model, "-p", "1") == "alpha beta\n"
    script = "import ingot, sys; print(ingot.Model(sys.argv[1]).chat('1').text)"
    assert run(tmp_path / "venv" / "bin" / "python", "-c", script, model) == "alpha beta\n"
