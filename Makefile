# Every target installs what it needs: see docs/building.md.

MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
JOBS ?= $(shell nproc)

environment = $(or $(shell python3 toolchain/environment.py install $(1)),$(error cannot install the $(1) environment))
# Each is installed when a recipe first names it.
TOOLS = $(eval TOOLS := $(call environment,build))$(TOOLS)
ORACLE = $(eval ORACLE := $(call environment,oracle))$(ORACLE)
LINT = $(eval LINT := $(call environment,lint))$(LINT)
PACKAGE = $(eval PACKAGE := $(call environment,package))$(PACKAGE)
WEB = $(eval WEB := $(call environment,web))$(WEB)
BINARYEN = $(eval BINARYEN := $(call environment,binaryen))$(BINARYEN)
VULKAN = $(eval VULKAN := $(call environment,vulkan))$(VULKAN)

# Tests run the WebGPU backend on lavapipe, and `make test LAVAPIPE=` on the machine's own GPU. It spends its time
# compiling, which the last two settings shorten.
LAVAPIPE = LD_LIBRARY_PATH="$(VULKAN)/lib" VK_DRIVER_FILES="$(VULKAN)/share/vulkan/icd.d/lvp_icd.x86_64.json" \
  GALLIVM_PERF=nopt LP_NATIVE_VECTOR_WIDTH=128

emscripten = PATH="$(WEB)/bin:$(TOOLS)/bin:$$PATH" EM_BINARYEN_ROOT="$(BINARYEN)" EMCC_CORES=$(JOBS)
ninja = PATH="$(TOOLS)/bin:$$PATH" ninja -C build -j $(JOBS)

.PHONY: ingot tree package web web-test run test unit-tests pytest fuzz tsan lint format lock clean

ingot: build/build.ninja
	@$(ninja) ingot

run: ingot
	@build/bin/ingot run $(MODEL)

tree: build/build.ninja
	@$(ninja) ingot ingot_library
	python3 toolchain/package.py --tools "$(TOOLS)" --patchelf "$(PACKAGE)/bin/patchelf"

package:
	python3 -m pip wheel --quiet --no-deps --wheel-dir build/dist .
	name=ingot-$$(build/bin/ingot --version | grep -o '[0-9.]*$$')-linux-x86_64; \
	  tar -czf build/dist/$$name.tar.gz -C build --owner=0 --group=0 --transform "s/^package/$$name/" package

web: build/web/build.ninja
	@$(emscripten) ninja -C build/web -j $(JOBS)
	python3 toolchain/licences.py --tools "$(TOOLS)" --web "$(WEB)" build/web/site/ingot/licenses

web-test: web
	INGOT_WEB_TESTS=1 $(MAKE) pytest ARGS="tests/web $(ARGS)"

test: unit-tests pytest

unit-tests: build/build.ninja
	@$(ninja) unit_tests
	seq 0 $$(($(JOBS) - 1)) | $(LAVAPIPE) GTEST_TOTAL_SHARDS=$(JOBS) xargs -P 0 -I {} \
	  env GTEST_SHARD_INDEX={} build/bin/unit_tests --gtest_brief=1 $(ARGS)

pytest: tree
	PATH="$(ORACLE)/bin:$$PATH" OMP_NUM_THREADS=1 INGOT_LAVAPIPE='$(LAVAPIPE)' \
	  python -m pytest -q -n $(JOBS) --maxprocesses 4 --dist loadfile $(ARGS)

fuzz: ingot build/fuzz/build.ninja
	@$(ninja) -C build/fuzz fuzz
	PYTHONPATH=tests $(ORACLE)/bin/python tests/fuzz/run.py $(ARGS)

tsan: export TSAN_OPTIONS = halt_on_error=1
tsan: build/build.ninja
	@$(ninja) ingot ingot_tsan unit_tests_tsan
	build/bin/unit_tests_tsan --gtest_brief=1
	PATH="$(ORACLE)/bin:$$PATH" INGOT_PROGRAM=$(CURDIR)/build/bin/ingot_tsan python -m pytest -q \
	  $(or $(ARGS),tests/test_server_operation.py tests/test_server_protocols.py tests/test_server_images.py)

lint: build/build.ninja
	@$(ninja) --quiet build.ninja
	PATH="$(LINT)/bin:$(ORACLE)/bin:$$PATH" python .ci/lint.py --toolchain "$(TOOLS)" $(FILES)

format:
	PATH="$(LINT)/bin:$$PATH" python3 .ci/lint.py --format $(FILES)

lock:
	for name in build lint oracle package vulkan web binaryen; do python3 toolchain/environment.py lock $$name || exit; done

clean:
	rm -rf build

build/build.ninja: toolchain/build.lock cmake/pinned_toolchain.cmake
	PATH="$(TOOLS)/bin:$$PATH" INGOT_TOOLCHAIN="$(TOOLS)" cmake --fresh --log-level=WARNING -S . -B build -G Ninja \
	  --toolchain cmake/pinned_toolchain.cmake

build/fuzz/build.ninja: toolchain/build.lock toolchain/lint.lock cmake/fuzzing_toolchain.cmake
	PATH="$(TOOLS)/bin:$$PATH" INGOT_TOOLCHAIN="$(TOOLS)" INGOT_CLANG="$(LINT)" cmake --fresh --log-level=WARNING -S . \
	  -B build/fuzz -G Ninja --toolchain cmake/fuzzing_toolchain.cmake -DINGOT_TESTS=OFF

build/web/build.ninja: toolchain/build.lock toolchain/web.lock toolchain/web-sources.txt cmake/web_toolchain.cmake
	$(emscripten) INGOT_TOOLCHAIN="$(TOOLS)" INGOT_WEB_TOOLCHAIN="$(WEB)" cmake --fresh --log-level=WARNING -S . \
	  -B build/web -G Ninja --toolchain cmake/web_toolchain.cmake
