# make              build build/gptsmith
# make quickstart   build, train a small model and print samples; TEXT=path trains on your own text
# make install      into PREFIX; make deb packs a Debian package instead
# make wheel        a Python wheel that needs only numpy, in build/wheel, for the Python of PYTHON
# make test         the tests that need no PyTorch, GPU or network
# make test-peers   live comparisons with transformers, tiktoken, llama.cpp and TensorBoard
# make test-release     equal bits, plans and results beside the last release
# make test-cluster     a real Slurm, Open MPI 4 and 5, and MPICH
# make test-cuda12      builds the program with CUDA 12
# make test-install     each way of installing, with the checkout hidden
# make test-wheel       the wheel, in a bare Debian
# make test-sanitized   the parsers' tests under AddressSanitizer and UndefinedBehaviorSanitizer
# make test-aarch64     the NEON kernels, cross-built and run under qemu
# make test-libcxx      the C++ tests, built with clang and libc++
# make test-macos       compiles every source for arm64 macOS
# make soak         1,000 runs through kills, full disks, moved files and ruinous rates
# make fuzz         five minutes of libFuzzer on each parser
# make bench        benchmarks beside the peers; ONLY=name runs bench/name.py
# make gpu-check    everything on a real GPU, with the PyTorch of PYTHON; make gpu-bundle packs it for elsewhere
# make reference    writes docs/reference.md from --help
# make lint
#
# Each installs the packages that it lacks, unless SETUP=no. CMAKE_FLAGS goes to cmake.

BUILD ?= build
SETUP ?= yes
JOBS ?= $(shell nproc 2>/dev/null || sysctl -n hw.ncpu)
PREFIX ?= /usr/local
PYTHON ?= python3
SANITIZED_TESTS ?= core io text data corpus

export GPTSMITH_BUILD := $(abspath $(BUILD))
ifeq ($(shell uname),Darwin)
# Homebrew keeps ICU apart from its other libraries.
export CMAKE_PREFIX_PATH ?= $(shell brew --prefix):$(shell brew --prefix icu4c)
endif

setup = $(if $(filter no,$(SETUP)),,tools/setup $(1))
arrow = $(if $(filter no,$(SETUP)),,pkg-config --atleast-version=23 parquet || tools/environment arrow >/dev/null \
	|| echo "warning: Apache Arrow could not be installed, so Parquet files cannot be read" >&2)
cudnn = $(if $(filter no,$(SETUP)),,! PATH="$$PATH:/usr/local/cuda/bin" command -v nvcc >/dev/null \
	|| tools/environment cudnn >/dev/null || echo "warning: cuDNN's headers could not be installed" >&2)
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING -DCMAKE_UNITY_BUILD=ON $(CMAKE_FLAGS) $(2)
python = "$$(tools/environment $(1))/bin/python"
benchmarks = $(if $(ONLY),bench/$(ONLY).py,$(shell find bench -maxdepth 1 -name '*.py' -perm -u+x | sort))

.PHONY: program quickstart test-programs test test-peers test-sanitized test-aarch64 soak fuzz bench reference lint clean
.PHONY: install deb wheel test-wheel test-install test-release test-cluster test-cuda12 test-libcxx test-macos
.PHONY: gpu-programs gpu-check gpu-bundle

program:
	@$(call setup,build)
	@$(arrow)
	@$(cudnn)
	@$(call configure,$(BUILD))
	@cmake --build $(BUILD) -j $(JOBS) --target gptsmith gptsmith_api

install: program
	cmake --install $(BUILD) --prefix "$(PREFIX)"

deb: program
	@$(call setup,package)
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)

wheel:
	@$(call setup,build)
	tools/wheel $(PYTHON) $(BUILD)/wheel

# Only what the first sample needs: no library, and Arrow only for a user's text, which may be Parquet.
quickstart:
	@$(call setup,build $(if $(TEXT),,quickstart))
	@$(if $(TEXT),$(arrow))
	@$(if $(wildcard /dev/nvidiactl /dev/dxg),$(cudnn))
	@$(call configure,$(BUILD))
	@cmake --build $(BUILD) -j $(JOBS) --target gptsmith
	@tools/quickstart $(BUILD)/gptsmith $(if $(TEXT),"$(TEXT)")

test-programs:
	@$(call setup,build test)
	@$(arrow)
	@$(cudnn)
	@$(call configure,$(BUILD),-DGPTSMITH_TESTS=ON -DGPTSMITH_PYTHON=$(call python,checks))
	@cmake --build $(BUILD) -j $(JOBS)

test: test-programs
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)
	$(call python,checks) -m pytest -q tests/e2e tests/python $(PYTEST_FLAGS)

test-peers: test-programs
	@$(call setup,peers)
	$(call python,peers) -m pytest -q tests/peers $(PYTEST_FLAGS)

test-release: program
	GPTSMITH_RELEASE="$$(tools/build-release)" $(call python,checks) -m pytest -q tests/release $(PYTEST_FLAGS)

test-cluster: test-programs
	@$(call setup,cluster)
	@$(call configure,$(BUILD),-DGPTSMITH_TEST_MPICH="$$(tools/environment mpich)")
	@cmake --build $(BUILD) -j $(JOBS) --target gptsmith_mpich
	$(call python,checks) -m pytest -q tests/cluster $(PYTEST_FLAGS)

test-cuda12:
	@$(call setup,build test)
	@$(cudnn)
	tools/test-cuda12 $(BUILD)-cuda12 $(JOBS)

test-install: program
	@$(call setup,package)
	$(call python,checks) -m pytest -q tests/install $(PYTEST_FLAGS)

test-wheel: wheel
	@$(call setup,bare-root)
	$(call python,checks) -m pytest -q tests/wheel $(PYTEST_FLAGS)

test-sanitized:
	@$(call setup,build test)
	@$(call configure,$(BUILD)-sanitized,-DGPTSMITH_TESTS=ON -DGPTSMITH_SANITIZE=ON -DCMAKE_BUILD_TYPE=None)
	@cmake --build $(BUILD)-sanitized -j $(JOBS) --target $(SANITIZED_TESTS:%=%_test)
	set -e; $(foreach name,$(SANITIZED_TESTS),$(BUILD)-sanitized/tests/$(name)/$(name)_test --gtest_brief=1;)

test-aarch64:
	@$(call setup,build aarch64)
	tools/test-aarch64 $(BUILD)-aarch64

test-libcxx:
	@$(call setup,build test clang)
	tools/test-libcxx $(BUILD)-libcxx $(JOBS)

test-macos:
	@$(call setup,build clang)
	tools/test-macos $(BUILD)-macos $(JOBS)

soak: test-programs
	$(call python,checks) tools/soak.py $(or $(TEXT),$(GPTSMITH_TEST_DATA)/shakespeare.txt)

fuzz:
	tools/fuzz 300

bench: test-programs
	status=0; $(foreach script,$(benchmarks),$(call python,peers) $(script) || status=1;) exit $$status

gpu-programs:
	@$(call setup,build test)
	@$(cudnn)
	@$(call configure,$(BUILD),-DGPTSMITH_TESTS=ON -DGPTSMITH_CUDA=ON)
	@cmake --build $(BUILD) -j $(JOBS) --target gptsmith gpu_suite

gpu-check: gpu-programs
	$(PYTHON) tools/gpu/check.py $(ONLY)

gpu-bundle: gpu-programs
	tools/gpu/bundle $(BUILD)

reference: program
	$(PYTHON) tools/make_reference.py $(BUILD)/gptsmith >docs/reference.md

lint:
	@$(call setup,build test lint)
	@tools/lint --jobs $(JOBS)

clean:
	rm -rf $(BUILD) $(BUILD)-sanitized $(BUILD)-aarch64 $(BUILD)-cuda12 $(BUILD)-libcxx $(BUILD)-macos build-lint
