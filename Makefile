PYTHON ?= python3
BIN := .venv/bin
# Each has a lock file. "service" is what all images share.
SERVICES := service relay hostd directory gateway
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
PROTOS := $(wildcard proto/moothall/v1/*.proto)
WEB := $(shell find clients/web/src clients/web/scripts -type f ! -path '*/gen/*') \
	$(wildcard clients/web/*.json)
BUNDLE := services/relay/moothall_relay/web/index.html
# The reference MCP server, which the tests drive.
EVERYTHING := 2026.8.31
# The fuzzer. It has wheels for few platforms, so no lock file holds it.
ATHERIS := 3.0.0
FUZZ_SECONDS ?= 60
# More than the cores, since a test often waits for a container, a browser or a time limit.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(2 * os.cpu_count() + 1, 8))')

# The tests start hundreds of processes, each of which would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup run test test-cluster lint lock pictures bench soak fuzz

setup: .venv/installed $(BUNDLE) ## Make .venv, with Moothall and the tools to work on it

run: setup ## Run the demo
	$(BIN)/moothall demo

test: setup build/agents/installed build/mcp/$(EVERYTHING) ## Run the tests
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal --durations 15

test-cluster: setup ## Install the chart on the Kubernetes in KUBECONFIG, and run a room through it
	$(BIN)/pytest tests/system/kubernetes/check_cluster.py

lint: setup build/moothall.binpb ## Check style, types, imports, proto/ and the browser client
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/buf lint build/moothall.binpb --path moothall
	npm --prefix clients/web run --silent lint

bench: setup ## Measure speed and memory, beside the peer if its benchmark is there
	GRPC_ENABLE_FORK_SUPPORT=0 PYTHONPATH=tests $(BIN)/python -m bench.speed

soak: setup ## Kill the compose stack's parts under busy rooms for 15 minutes, then watch its memory
	PYTHONPATH=tests $(BIN)/python -m bench.soak

fuzz: setup ## Fuzz our parsers, each of five targets for FUZZ_SECONDS of processor time
	$(BIN)/uv pip install --quiet --python .venv atheris==$(ATHERIS)
	$(BIN)/python -m bench.fuzz --seconds $(FUZZ_SECONDS)

pictures: setup ## Draw the README's pictures
	GRPC_ENABLE_FORK_SUPPORT=0 PYTHONPATH=tests $(BIN)/python docs/pictures/make.py

lock: $(BIN)/uv ## Pin what pyproject.toml asks for
	$(PIN) pyproject.toml --all-extras --group dev --output-file requirements/dev.txt
	for service in $(SERVICES); do \
		$(PIN) --group $$service --constraints requirements/dev.txt \
			--output-file requirements/$$service.txt || exit; \
	done

# proto/ with all that it imports, for buf and for clients in other languages.
build/moothall.binpb: .venv/installed
	mkdir -p build
	$(BIN)/python hatch_build.py $@

# The real ACP agents that the tests drive. They need Node.js 22 or newer. Only opencode's install
# script is run, which picks its binary for this machine.
build/agents/installed: $(addprefix tests/hostd/acp/,package.json package-lock.json .npmrc)
	mkdir -p $(@D)
	cp $^ $(@D)
	npm ci --prefix $(@D) --silent
	npm rebuild --prefix $(@D) --silent --ignore-scripts=false opencode-ai
	touch $@

# Without npm, the test that needs it is left out.
build/mcp/$(EVERYTHING):
	if command -v npm >/dev/null; then \
		npm install --prefix build/mcp --silent --no-audit --no-fund --ignore-scripts --save-exact \
			@modelcontextprotocol/server-everything@$(EVERYTHING) && touch $@; \
	fi

# Installing Moothall makes it too. This is for a change to the client alone.
$(BUNDLE): $(WEB) | .venv/installed
	$(BIN)/python hatch_build.py --web

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Moothall needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements/dev.txt uv

# Installing Moothall compiles proto/, so a change there installs it again.
.venv/installed: $(BIN)/uv requirements/dev.txt pyproject.toml hatch_build.py $(PROTOS)
	$(BIN)/uv pip install --quiet --python .venv --requirements requirements/dev.txt \
		--compile-bytecode --reinstall-package moothall --editable .
	touch $@
