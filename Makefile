# Every target installs what it needs: see docs/building.md.

MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
JOBS ?= $(shell nproc)

environment = $(or $(shell python3 toolchain/environment.py install $(1)),$(error cannot install the $(1) environment))
# Each is installed when a recipe first names it.
TOOLS = $(eval TOOLS := $(call environment,build))$(TOOLS)
ORACLE = $(eval ORACLE := $(call environment,oracle))$(ORACLE)
LINT = $(eval LINT := $(call environment,lint))$(LINT)

ninja = PATH="$(TOOLS)/bin:$$PATH" ninja -C build -j $(JOBS)

.PHONY: ingot run test unit-tests pytest lint format lock clean

ingot: build/build.ninja
	@$(ninja) ingot

run: ingot
	@build/bin/ingot run $(MODEL)

test: unit-tests pytest

unit-tests: build/build.ninja
	@$(ninja) unit_tests
	build/bin/unit_tests --gtest_brief=1 $(ARGS)

pytest: ingot
	PATH="$(ORACLE)/bin:$$PATH" OMP_NUM_THREADS=1 python -m pytest -q -n $(JOBS) --maxprocesses 4 --dist loadfile $(ARGS)

lint: build/build.ninja
	@$(ninja) --quiet build.ninja
	PATH="$(LINT)/bin:$(ORACLE)/bin:$$PATH" python .ci/lint.py --toolchain "$(TOOLS)" $(FILES)

format:
	PATH="$(LINT)/bin:$$PATH" python3 .ci/lint.py --format $(FILES)

lock:
	for name in build lint oracle; do python3 toolchain/environment.py lock $$name || exit; done

clean:
	rm -rf build

build/build.ninja: toolchain/build.lock cmake/pinned_toolchain.cmake
	PATH="$(TOOLS)/bin:$$PATH" INGOT_TOOLCHAIN="$(TOOLS)" cmake --fresh --log-level=WARNING -S . -B build -G Ninja \
	  --toolchain cmake/pinned_toolchain.cmake
