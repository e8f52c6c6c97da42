# Each target installs what it needs in a virtual environment under build/venv, with fissure
# editable and its extension built for release. VENV=DIR uses that environment instead.

PYTHON ?= python3
VENV ?=

# The model tests and the examples share one environment: it is several gigabytes. `test-alone`
# checks that none of them leans on another.
BASE := $(or $(VENV),build/venv/base)
LINT := $(or $(VENV),build/venv/lint)
TEST := $(or $(VENV),build/venv/test)
MODELS := $(or $(VENV),build/venv/models)
FRAMEWORKS := $(or $(VENV),build/venv/frameworks)
BENCH := $(or $(VENV),build/venv/bench)

SOURCES := pyproject.toml Cargo.toml Cargo.lock rust/build.rs $(wildcard rust/src/*.rs rust/src/*/*.rs) \
	$(wildcard python/fissure/_search/*.py python/fissure/_search/bugs/*.py)
EXAMPLES := $(patsubst examples/%/run.py,%,$(wildcard examples/*/run.py))
# DeepEval brings pytest plugins that these tests do not use.
PYTEST := -m pytest -p no:deepeval -p no:asyncio -p no:rerunfailures
# These kill processes, start clusters, or count bugs over many whole runs.
SLOW := tests/bench tests/cli/test_crashes.py tests/cli/test_stops.py tests/integrations/test_dask.py \
	tests/search/test_finds_more.py tests/search/test_whole_job.py
IN_PARALLEL := -m "not (models or frameworks or browser)" -n auto --dist worksteal

# The tests start the command many times, and would compile the package at every start.
unexport PYTHONDONTWRITEBYTECODE
export PIP_DISABLE_PIP_VERSION_CHECK := 1
export HF_HUB_DISABLE_TELEMETRY := 1
export DEEPEVAL_TELEMETRY_OPT_OUT := 1
export LITELLM_LOCAL_MODEL_COST_MAP := True

# $(call install,PIP ARGUMENTS) makes a stamp, in the environment's own folder.
define install
test -x "$(@D)/bin/python" || $(PYTHON) -m venv "$(@D)"
"$(@D)/bin/python" -m pip install --quiet "pip>=25.1"
"$(@D)/bin/python" -m pip install --quiet $(1)
"$(@D)/bin/python" -c "import fissure"
touch "$@"
endef

# $(call python,ENVIRONMENT) is its Python, with its commands first on the path.
python = PATH="$(abspath $(1))/bin:$$PATH" python

.PHONY: help demo test test-slow test-browser test-models test-frameworks test-alone example lint docs bench clean
# Every install writes the same extension into python/fissure.
.NOTPARALLEL:

help:
	@echo "make demo               search a small bundled app, offline"
	@echo "make test               the quick tests, which need no model download"
	@echo "make test-slow          crashes, clusters and many whole runs"
	@echo "make test-browser       the report and the viewer, in Chromium"
	@echo "make test-models        the tests on pretrained models"
	@echo "make test-frameworks    real agents in other processes, through spans and MCP"
	@echo "make test-alone         each extra and example, installed by itself"
	@echo "make example NAME=rag   one of: $(EXAMPLES)"
	@echo "make lint               formatting, types, layers and clippy"
	@echo "make docs               write the reference and the config's schema from the code"
	@echo "make bench              the benchmarks"
	@echo "make clean              remove environments and build output"

# Status 1 means findings, which are what the demo is for.
demo: $(BASE)/.demo
	"$(BASE)/bin/fissure" demo || test $$? -eq 1

test: $(TEST)/.test
	cargo test --locked --quiet
	$(call python,$(TEST)) $(PYTEST) $(IN_PARALLEL) $(SLOW:%=--ignore=%) $(ARGS)

test-slow: $(TEST)/.test
	$(call python,$(TEST)) $(PYTEST) $(IN_PARALLEL) $(SLOW) $(ARGS)

test-browser: $(TEST)/.test
	$(call python,$(TEST)) $(PYTEST) -m browser tests/reports -n auto --dist loadfile $(ARGS)

test-models: $(MODELS)/.test-models
	$(call python,$(MODELS)) $(PYTEST) -m models $(ARGS)

test-frameworks: $(FRAMEWORKS)/.test-frameworks
	$(call python,$(FRAMEWORKS)) $(PYTEST) -m frameworks tests/frameworks \
		tests/agents/test_mcp.py tests/agents/test_live_spans.py $(ARGS)

test-alone: $(TEST)/.test
	$(call python,$(TEST)) tests/alone/install_each.py build/venv/alone $(ARGS)

ifneq ($(filter example,$(MAKECMDGOALS)),)
ifeq ($(filter $(NAME),$(EXAMPLES)),)
$(error Name an example, as in `make example NAME=rag`. There are: $(EXAMPLES))
endif
endif

example: $(MODELS)/.example-$(NAME)
	$(call python,$(MODELS)) examples/$(NAME)/run.py

lint: $(LINT)/.lint
	"$(LINT)/bin/ruff" check
	"$(LINT)/bin/ruff" format --check
	"$(LINT)/bin/mypy"
	"$(LINT)/bin/stubtest" --mypy-config-file pyproject.toml fissure._core
	"$(LINT)/bin/lint-imports"
	cargo fmt --check
	PYO3_PYTHON="$(abspath $(LINT))/bin/python" \
		cargo clippy --locked --quiet --all-targets --all-features -- -D warnings

docs: $(BASE)/.demo
	$(call python,$(BASE)) docs/generate.py

bench: $(BENCH)/.bench
	$(call python,$(BENCH)) benches/all.py $(ARGS)

clean:
	rm -rf build/venv dist target python/fissure/_core.abi3.so

$(BASE)/.demo: $(SOURCES)
	$(call install,-e .)

$(LINT)/.lint: $(SOURCES)
	$(call install,-e . --group lint)

TEST_EXTRAS := dask,deepeval,inspect,litellm,mcp,otel,sql,view
$(TEST)/.test: $(SOURCES)
	$(call install,-e ".[$(TEST_EXTRAS)]" --group test --group agents)

# Not deepeval, whose cap on click would hold huggingface-hub back.
MODEL_EXTRAS := bench,litellm,local,nli,sql,train,voice
$(MODELS)/.test-models: $(SOURCES)
	$(call install,-e ".[$(MODEL_EXTRAS)]" --group test --group bench)

FRAMEWORK_EXTRAS := mcp,otel
$(FRAMEWORKS)/.test-frameworks: $(SOURCES)
	$(call install,-e ".[$(FRAMEWORK_EXTRAS)]" --group instrumented)

BENCH_EXTRAS := bench,dask,inspect,litellm,local
$(BENCH)/.bench: $(SOURCES)
	$(call install,-e ".[$(BENCH_EXTRAS)]" --group bench)

# A line such as .[local] is made editable, or pip would install a copy that goes stale.
$(MODELS)/.example-%: examples/%/requirements.txt $(SOURCES)
	mkdir -p "$(@D)"
	sed 's/^\./-e ./' "$<" > "$@.txt"
	$(call install,-e . -r "$@.txt")
