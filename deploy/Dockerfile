# From the repository's root: docker build --file deploy/Dockerfile --tag podgate:0.1.0 .
# `make image` carries out these same steps with no container engine: deploy/image/ says which forms it reads.
# Node is pinned because some releases, 24.17 and 24.18 among them, refuse an API server's IPv6 certificate.
# Everything that is built is JavaScript, so one build serves every architecture.
FROM --platform=$BUILDPLATFORM node:26.10.0-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY certs certs
COPY deploy/bundle.ts deploy/
COPY policies policies
COPY server server
COPY tools tools
RUN npm run build -- --noCheck
RUN npm prune --omit=dev --ignore-scripts --no-audit --no-fund
RUN find node_modules -type f \( -name '*.d.ts' -o -name '*.map' \) -delete

FROM node:26.10.0-slim
WORKDIR /app
COPY LICENSE package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
# The chart names no user, and runAsNonRoot accepts only a number.
USER 65532:65532
# With an arena for each of V8's threads, glibc keeps about 15 MiB that they have freed. Turning off the Maglev compiler
# saves as much, but costs a third more CPU in a burst.
ENV MALLOC_ARENA_MAX=1
# The heap follows the container's memory limit. The rest of it is for Node itself and the young generation, whose size
# server/controller/sources/memory.ts counts on.
ENTRYPOINT ["node", "--max-old-space-size-percentage=70", "--max-semi-space-size=16", "/app/dist/server/main.js"]
CMD ["serve"]
