PYTHON ?= python3
BIN := .venv/bin
PACKAGES := formats operators models pipelines serving cli examples
CONSOLE := serving/console

.PHONY: install demo test test-cluster lint bench weights

install: .venv/installed

# Without a GPU, torch's CPU build saves several gigabytes where the index offers it.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	if nvidia-smi >/dev/null 2>&1; then \
	  $(BIN)/pip install -q -e ".[dev,cuda$$(nvidia-smi | grep -q 'CUDA Version: 12' && echo 12 || echo 13)]"; \
	else \
	  $(BIN)/pip install -q torch==2.13.0 && $(BIN)/pip install -q -e '.[dev]'; \
	fi
	$(BIN)/mmsign compile
	touch $@

demo: install
	$(BIN)/mmsign demo

# A kernel that was edited since the install would else be announced in the midst of some test's output.
test: install
	$(BIN)/mmsign compile
	$(BIN)/pytest -n 2 --dist loadgroup

test-cluster: install
	MULTI_NODE=1 $(BIN)/pytest tests/pipelines/runtime/test_network.py -k cluster

# mypy finds the packages through a link, as the checkout has no mmsign folder.
# The scripts are checked against types that are generated from the API's own schema.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings
	$(BIN)/python -c 'import json; from mmsign.serving.http.app import build_api; print(json.dumps(build_api(None).openapi()))' | \
	  npx --yes openapi-typescript@7.13.0 --output $(CONSOLE)/api.d.ts
	npx --yes --package typescript@5.9.3 tsc --project $(CONSOLE)
	links=$$(mktemp -d) && ln -s "$(CURDIR)" $$links/mmsign && cd $$links && \
	  "$(CURDIR)/$(BIN)/mypy" --config-file mmsign/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" \
	  --explicit-package-bases $(PACKAGES:%=-p mmsign.%); status=$$?; rm -r $$links; exit $$status

bench: install
	$(BIN)/pip install -q -e '.[bench]'
	$(BIN)/python -m benchmarks $(PARTS)

weights: install
	$(BIN)/mmsign models build-installed models/weights
