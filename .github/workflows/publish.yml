# A tag vX.Y.Z publishes REGISTRY/podgate:X.Y.Z and the chart oci://REGISTRY/charts/podgate.
# docs/contributing.md lists the variable and the secrets.
name: publish

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      CHART: deploy/helm/podgate
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
        with:
          version: v3.19.0
      - name: Check the registry and the version
        run: |
          : "${REGISTRY:?Set the repository variable REGISTRY to HOST/OWNER, in lower case.}"
          version="${GITHUB_REF_NAME#v}"
          for stated in "$(jq -r .version package.json)" "$(yq .version "$CHART/Chart.yaml")" "$(yq .appVersion "$CHART/Chart.yaml")"; do
            if [ "$stated" != "$version" ]; then
              echo "The tag says $version, but package.json or Chart.yaml says $stated." >&2
              exit 1
            fi
          done
          echo "VERSION=$version" >> "$GITHUB_ENV"
      - name: Log in
        env:
          LOGIN: ${{ secrets.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<< "$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<< "$PASSWORD"
      - name: Check that the image starts
        run: |
          docker buildx build --file deploy/Dockerfile --tag podgate:check --load .
          test "$(docker run --rm --read-only --network none podgate:check --version)" = "$VERSION"
      - name: Publish the image
        run: docker buildx build --file deploy/Dockerfile --platform linux/amd64,linux/arm64 --tag "$REGISTRY/podgate:$VERSION" --push .
      - name: Publish the chart, set to that image
        run: |
          yq --inplace '.image.repository = strenv(REGISTRY) + "/podgate"' "$CHART/values.yaml"
          helm package "$CHART"
          helm push "podgate-$VERSION.tgz" "oci://$REGISTRY/charts"
