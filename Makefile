.PHONY: manifests build demo sandbox image test test-all test-slow test-unit test-image test-package test-e2e soak bench lint dependencies browser linux-root

build: dependencies
	npm run --silent build

demo: build
	@exec node dist/deploy/sandbox/demo.js

sandbox: build
	@exec node dist/deploy/sandbox/sandbox.js

image: build
	@exec node dist/deploy/image/main.js podgate.oci.tar

lint: dependencies
	npm run --silent lint

test:
	@$(MAKE) --no-print-directory -j3 browser lint build
	npx vitest run --project unit --project cluster

test-all: test test-slow test-package test-e2e

test-slow: dependencies browser
	npx vitest run --project slow

test-unit: dependencies
	npx vitest run --project unit

# Apart from `test`: it installs and builds everything a second time, and needs root or user namespaces.
test-image: dependencies
	npx vitest run --config test/image/vitest.config.ts

# Apart from `test`: npm builds the package once for each origin.
test-package: dependencies
	npx vitest run --config test/package/vitest.config.ts

# Apart from `test`: it runs a real kubelet. E2E holds arguments for vitest, and `make -o image` keeps the last image.
test-e2e: linux-root image
	@exec node --import tsx test/e2e/main.ts podgate.oci.tar $(E2E)

# deploy/install.yaml is the snapshot of the test that checks it for drift.
manifests: dependencies
	npx vitest run test/cluster/shipping.test.ts --testNamePattern 'what the chart renders' --update

soak: build
	@exec node --import tsx test/soak.ts $(SOAK)

bench: build
	@exec node --import tsx test/bench/main.ts $(BENCH)

# A linked node_modules belongs to another checkout, and `npm ci` would empty it.
dependencies:
	@command -v npm >/dev/null || { echo 'npm was not found. Install Node.js 20.19 or later.' >&2; exit 1; }
	@if [ ! -L node_modules ] && { [ ! -f node_modules/.package-lock.json ] || \
	  [ package-lock.json -nt node_modules/.package-lock.json ]; }; then \
	  npm ci --include=dev --ignore-scripts --no-audit --no-fund; \
	fi

linux-root:
	@if [ "$$(uname -s)" != Linux ] || [ "$$(id -u)" != 0 ]; then \
	  echo 'The end-to-end tests run a real kubelet in namespaces of its own, which needs Linux and root.' >&2; \
	  echo 'On Linux, run: sudo env "PATH=$$PATH" make test-e2e' >&2; exit 1; \
	fi

browser:
	@if [ -n "$$PODGATE_CHROMIUM" ] || command -v chromium >/dev/null || command -v chromium-browser >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null && apt-get update -q && \
	  DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends chromium; then :; \
	else \
	  echo 'The tests need Chromium, and it could not be installed. On Debian run "sudo apt-get install chromium".' >&2; \
	  echo 'Elsewhere, set PODGATE_CHROMIUM to the path of Chromium or Chrome.' >&2; exit 1; \
	fi
