export PATH := $(CURDIR)/.tools/env/bin:$(PATH)

# Every test binary but the one that needs a real node.
SUITES := $(filter-out e2e,$(patsubst tests/%/main.rs,%,$(wildcard tests/*/main.rs)))
# Cluster tests mostly wait, so more of them than there are cores can run at once.
THREADS ?= 4

# The unit tests, optimised: the simulation is then many times as fast. Libraries are not built again.
UNIT := cargo test --locked --lib \
	--config profile.dev.package.stackpull.opt-level=2 --config profile.dev.package.stackpull.debug-assertions=false

# The Python files that are linted and have types. Add each new one.
PYTHON := scripts/rig/gateway.py benches/bench/charts.py benches/bench/limit.py benches/bench/network.py

.PHONY: soak help demo test lint e2e bench image dist try-install

help:
	@echo 'make demo           releases and a rollback, on a throw-away control plane'
	@echo 'make demo KEEP=1    the same, and then it stays up for you to try'
	@echo 'make test           format, lints, and all tests that need no real node'
	@echo 'make e2e            real pods and requests; needs root, or a cluster that you name'
	@echo 'make image          an OCI image in target/stackpull.tar; IMAGE=ref names it'
	@echo 'make dist           the files of a release, in target/dist'
	@echo 'make try-install    installs it from its package and from Git, and runs each'
	@echo 'make soak           100,000 simulated histories; about an hour on two cores, or set HISTORIES'
	@echo 'make bench          speed and memory beside baselines; takes about half an hour, or see BENCH=--help'
	@echo 'ONLY=word picks tests by name. docs/testing.md has the rest.'

demo:
	@scripts/tools control-plane
	cargo build --locked
	@scripts/demo $(if $(filter-out 0,$(KEEP)),--keep) "$${CARGO_TARGET_DIR:-target}/debug/stackpull"

lint:
	@scripts/tools lint
	.tools/lint/bin/ruff format --no-cache --config scripts/ruff.toml --check $(PYTHON)
	.tools/lint/bin/ruff check --no-cache --config scripts/ruff.toml $(PYTHON)
	.tools/lint/bin/mypy --config-file scripts/mypy.ini $(PYTHON)
	.tools/lint/bin/actionlint -shellcheck .tools/lint/bin/shellcheck .github/workflows/*.yaml examples/ci/github.yaml
	.tools/lint/bin/shellcheck scripts/dist scripts/try-install
	.tools/lint/bin/cargo-deny --locked check licenses sources
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings

test: lint
	@scripts/tools control-plane test
	$(UNIT) -- --test-threads $(THREADS) $(ONLY)
	scripts/released
	cargo test --locked --no-fail-fast $(SUITES:%=--test %) -- --test-threads $(THREADS) $(ONLY)

e2e:
	scripts/e2e --test-threads $(THREADS) $(ONLY)

# BINARY=file packs that binary instead of a release build.
image: TARGET := $(or $(CARGO_TARGET_DIR),target)
image:
	@scripts/tools test
	$(if $(BINARY),,cargo build --release --locked)
	scripts/image --binary "$(or $(BINARY),$(TARGET)/release/stackpull)" $(IMAGE:%=--name %) --output "$(TARGET)/stackpull.tar"

dist:
	@scripts/tools test
	$(if $(BINARY),,cargo build --release --locked)
	scripts/dist "$(or $(BINARY),$(or $(CARGO_TARGET_DIR),target)/release/stackpull)"

try-install:
	@scripts/tools control-plane
	scripts/try-install

HISTORIES ?= 100000

soak:
	HISTORIES=$(HISTORIES) $(UNIT) simulation -- --nocapture

bench:
	@scripts/tools control-plane test
	cargo build --locked --release
	benches/run "$${CARGO_TARGET_DIR:-target}/release/stackpull" $(BENCH)
